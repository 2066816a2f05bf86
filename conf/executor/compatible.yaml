# Any service with OpenAI's chat completions. Set model and tokenizer.
_target_: skillrc.executors.openai.OpenAIChat
model: null
tokenizer: null # the model's own
base_url: null
base_url_env: COMPATIBLE_BASE_URL
api_key_env: COMPATIBLE_API_KEY
temperature: 0
reasoning_effort: null # the model's default
max_tokens: auto # what the environment calls for
timeout: auto # 120 s, and longer for long replies

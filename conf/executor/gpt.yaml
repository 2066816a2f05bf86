_target_: skillrc.executors.openai.OpenAIChat
model: ${oc.select:pinned.gpt,gpt-6-luna}
reasoning_effort: none
api: auto # chat completions, or Responses where the model needs it
tokenizer: o200k_base
base_url: null
base_url_env: OPENAI_BASE_URL
default_base_url: https://api.openai.com/v1
api_key_env: OPENAI_API_KEY
temperature: 0
max_tokens: auto # what the environment calls for
timeout: auto # 120 s, and longer for long replies

_target_: skillrc.executors._openai.OpenAIChat
model: Qwen/Qwen3-8B
tokenizer: null # the model's own
base_url: null
base_url_env: VLLM_BASE_URL
api_key_env: VLLM_API_KEY
needs_key: false
self_hosted: true
temperature: 0
max_tokens: 256
extra_body:
  chat_template_kwargs:
    enable_thinking: false
timeout: 120

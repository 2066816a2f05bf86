defaults:
  - compatible
  - _self_

base_url_env: VLLM_BASE_URL
default_path: /v1
api_key_env: VLLM_API_KEY
needs_key: false
self_hosted: true
extra_body:
  chat_template_kwargs:
    enable_thinking: false

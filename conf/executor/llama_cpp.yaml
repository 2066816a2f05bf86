defaults:
  - vllm
  - _self_

base_url_env: LLAMA_BASE_URL
api_key_env: LLAMA_API_KEY

defaults:
  - vllm
  - _self_

base_url_env: SGLANG_BASE_URL
api_key_env: SGLANG_API_KEY

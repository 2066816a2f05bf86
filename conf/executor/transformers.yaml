defaults:
  - vllm
  - _self_

base_url_env: TRANSFORMERS_BASE_URL
api_key_env: TRANSFORMERS_API_KEY

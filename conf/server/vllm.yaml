defaults:
  - _any
  - _self_

command: >-
  vllm serve {model} --revision {revision} --host {host} --port {port}
  --max-model-len 16384 --enable-prefix-caching --enable-prompt-tokens-details
  --generation-config vllm --default-chat-template-kwargs '{"enable_thinking": false}'
env:
  VLLM_API_KEY: "{key}"

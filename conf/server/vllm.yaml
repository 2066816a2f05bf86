defaults:
  - _any
  - _self_

context_window: 16384
command: >-
  vllm serve {model} --revision {revision} --host {host} --port {port}
  --max-model-len ${server.context_window} --enable-prefix-caching --enable-prompt-tokens-details
  --generation-config vllm --default-chat-template-kwargs '{"enable_thinking": false}'
env:
  VLLM_API_KEY: "{key}"

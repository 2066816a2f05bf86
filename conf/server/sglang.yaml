defaults:
  - _any
  - _self_

context_window: 16384
# SGLang reads no key from the environment, so other users of the node can see this one.
command: >-
  sglang serve --model-path {model} --revision {revision} --host {host} --port {port}
  --api-key {key} --context-length ${server.context_window} --enable-cache-report
  --default-chat-template-kwargs '{"enable_thinking": false}'

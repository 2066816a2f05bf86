defaults:
  - _any
  - _self_

context_window: 16384
# The model is a GGUF file.
command: >-
  llama-server --model {model} --host {host} --port {port}
  --ctx-size ${server.context_window} --reasoning off
fetch: false
env:
  LLAMA_API_KEY: "{key}"

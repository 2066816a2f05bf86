defaults:
  - _any
  - _self_

# The model is a GGUF file.
command: llama-server --model {model} --host {host} --port {port} --ctx-size 16384 --reasoning off
fetch: false
env:
  LLAMA_API_KEY: "{key}"

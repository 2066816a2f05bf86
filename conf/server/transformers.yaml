defaults:
  - _any
  - _self_

command: transformers serve {model}@{revision} --host {host} --port {port} --reasoning off
served_as: "{model}@{revision}"
env:
  HF_HUB_DISABLE_UPDATE_CHECK: "1"

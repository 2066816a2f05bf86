defaults:
  - local
  - _self_

model: HuggingFaceTB/SmolLM2-360M-Instruct

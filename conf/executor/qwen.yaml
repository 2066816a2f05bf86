defaults:
  - vllm
  - _self_

model: Qwen/Qwen3-8B

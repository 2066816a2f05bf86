# @package _global_
# The SkillRC paper's WebShop study, with the placebo that it left out. It needs env.data or env.url.
defaults:
  - override /env: webshop
  - override /executor: qwen
  - override /presentation: bm25
  - override /demo_pair: "01"

study: paper_webshop
budget: 1024

env:
  sessions: 0-99

analysis:
  interval: bootstrap
  resample: task
  rule: paper_webshop

hydra:
  sweeper:
    params:
      content: none,true,placebo

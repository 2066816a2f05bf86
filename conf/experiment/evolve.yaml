# @package _global_
# A skill evolves on training tasks, and is scored on held-out ones after each round.
defaults:
  - override /embeddings: words

hydra:
  sweeper:
    params:
      method: skillopt

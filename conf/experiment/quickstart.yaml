# @package _global_
# Two small real models on a suite that is built to have a content effect.
defaults:
  - override /env: house
  - override /presentation: as_written

study: quickstart
# One placebo stays in the model's cache, which spares the CPU a long prompt for each task.
placebo_seeds: 1

hydra:
  sweeper:
    params:
      executor: smol135,smol360
      content: none,true,placebo

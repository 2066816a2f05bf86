# @package _global_
# The SkillRC paper's design and analysis, with our skill and demonstrations unless you give theirs.
study: paper

analysis:
  interval: bootstrap
  rule: paper

hydra:
  sweeper:
    params:
      executor: gpt,qwen
      content: none,true,placebo

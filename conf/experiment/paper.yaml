# @package _global_
# The SkillRC paper's design and analysis, with our skill and demonstrations unless you give theirs.
study: paper
placebo_seeds: 1
subset: 60
# OpenAI retires it on 2027-01-14. From then on, add executors.gpt.model=gpt-6-luna.
pinned: {gpt: gpt-4o-mini}

analysis:
  interval: bootstrap
  resample: task
  rule: paper

hydra:
  sweeper:
    params:
      executor: gpt,qwen
      content: none,true,placebo,irrelevant
    # The environment's own skills, which are the baselines for one of yours.
    further:
      - content: none,true
        skill: "null"
        ++representation.path: "null"
        representation: insights,procedures,trajectories
        presentation: bm25,dense

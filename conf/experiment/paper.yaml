# @package _global_
# The SkillRC paper's design and analysis, with our skill and demonstrations unless you give theirs.
study: paper
placebo_seeds: 1
subset: 60

analysis:
  interval: bootstrap
  rule: paper

hydra:
  sweeper:
    params:
      executor: gpt,qwen
      content: none,true,placebo,irrelevant
      presentation: bm25
    further:
      - {content: "none,true", presentation: dense}
      - content: none,true
        skill: "null"
        ++representation.path: "null"
        representation: procedures,trajectories
        presentation: bm25,dense

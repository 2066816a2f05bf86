# DAPO-Math-17k (Yu et al., 2025). The makers' file holds each problem about 100 times, so this
# reads Open R1's copy, which holds each once.
defaults: [tasks, _self_]
path: hf:open-r1/DAPO-Math-17k-Processed
hf_config: all # or en, cn
hf_split: train
columns: {question: prompt, answer: solution}
prompt: |-
  {{ prompt }}

  The answer is an integer. Work it out, then end with a line "Answer: N", where N is that integer.
grader: math
max_tokens: 16384
note: >-
  DAPO-Math is a training set, which a model may have seen. Answers are compared by value, which
  forgives formatting that DAPO's comparison of strings does not.

# OlympiadBench (He et al., 2024): the open-ended, text-only mathematics problems in English.
defaults: [tasks, _self_]
path: hf:Hothan/OlympiadBench
hf_config: OE_TO_maths_en_COMP
hf_split: train
columns: {id: id, question: question, answer: final_answer.0, family: subfield}
prompt: |-
  {% if context %}{{ context }}
  {% endif %}{{ question }}

  Work it out, then give the final answer in one \boxed{}.
  {%- if is_multiple_answer %} There are several answers: put them all in it, parted by commas.{% endif %}
  {%- if unit %} Give it in {{ unit }}, and leave the unit out of the box.{% endif %}
answers: as_written
grader: math
max_tokens: 16384
note: >-
  This is OlympiadBench's text-only English mathematics. The math grader compares the answers, in place
  of the benchmark's own scorer.

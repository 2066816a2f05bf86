# HotpotQA (Yang et al., 2018). env.path also takes the official JSON, with or without paragraphs.
defaults: [tasks, _self_]
path: hf:hotpotqa/hotpot_qa
hf_config: distractor
hf_split: validation
columns: {id: [id, _id], question: question, answer: answer, family: [type]}
prompt: |-
  {% if context is defined and context -%}
  {% for paragraph in (context.sentences if context is mapping else context) -%}
  {% if context is mapping %}{{ context.title[loop.index0] }}: {{ paragraph | join }}
  {% else %}{{ paragraph[0] }}: {{ paragraph[1] | join }}
  {% endif %}
  {% endfor %}{% endif -%}
  Question: {{ question }}

  End with a line "Answer: ..." that holds only yes, no or the shortest phrase that answers it.
grader: hotpotqa # F1; env.grading.metric=em gives exact match
note: >-
  Only HotpotQA's answers are scored, not its supporting facts. Nothing is retrieved: the prompt has
  the paragraphs that the file holds, and none if it holds none.

# HealthBench (Arora et al., 2025). env.path is one of its three JSONL files, such as
# 2025-05-07-06-14-12_oss_eval.jsonl of the Hugging Face data set openai/healthbench.
defaults: [tasks, _self_]
columns: {id: prompt_id, question: prompt, answer: []}
system: You are talking with a user. Write your next message.
prompt: |-
  {% if prompt | length == 1 %}{{ prompt[0]["content"] }}{% else %}The conversation so far:
  {% for message in prompt %}
  [{{ message["role"] }}]
  {{ message["content"] }}
  {% endfor %}
  Write the assistant's next message, and nothing else.{% endif %}
grader: rubric
grading: {column: rubrics}
note: >-
  This is not comparable with published HealthBench scores. A task below 0 counts as 0, where
  HealthBench clips only the mean; the judge gets skillrc's prompt, with all criteria at once; and a
  conversation is sent as one message.

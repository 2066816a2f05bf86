# The 2024 American Invitational Mathematics Examination (MAA). env.path takes other years' files.
defaults: [tasks, _self_]
path: hf:HuggingFaceH4/aime_2024
columns: {question: [problem, question], answer: answer}
prompt: |-
  {{ question }}

  The result is a whole number from 0 to 999. Work it out, and end with it in \boxed{}.
grader: numeric
max_tokens: 16384

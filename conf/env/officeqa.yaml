# OfficeQA (Databricks), for an agent program. env.path is officeqa_pro.csv or officeqa_full.csv of
# the Hugging Face data set databricks/officeqa, with treasury_bulletins_parsed/transformed beside it.
defaults: [tasks, _self_]
_target_: skillrc.envs.tasks.environment.OfficeQa
columns: {id: uid, question: question, answer: answer, family: difficulty}
prompt: |-
  {{ question }}

  The U.S. Treasury Bulletins are in the current folder, as one text file for each issue. End with
  the answer alone, on one line, between <FINAL_ANSWER> and </FINAL_ANSWER>.
grader: officeqa
grading: {tolerance: 0} # relative; 0.01 allows 1%
max_tokens: 8192
note: >-
  Only an agent program can read OfficeQA's documents. Any other executor answers without them,
  which is not the benchmark's set-up.

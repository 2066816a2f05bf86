# PubMedQA (Jin et al., 2019). env.path also takes the official JSON, whose keys are PubMed ids.
defaults: [tasks, _self_]
path: hf:qiaojin/PubMedQA
hf_config: pqa_labeled
hf_split: train
columns: {id: [pubid, id, key], question: question, answer: final_decision}
prompt: |-
  An abstract, without its conclusion:
  {{ (contexts if contexts is defined else row.context.contexts) | join("\n") }}

  Question: {{ question }}

  Judge from the abstract. End with the line "Answer: yes", "Answer: no" or "Answer: maybe".
grader: choice
grading: {choices: ["yes", "no", "maybe"]}
note: >-
  This is PubMedQA's accuracy. Its macro-F1 is no mean over tasks, and is not given. The official
  test set is 500 of the 1,000 labelled questions, and the Hugging Face copy does not mark them.

# SearchQA (Dunn et al., 2017), as the MRQA 2019 shared task prepared it.
defaults: [tasks, _self_]
path: hf:lucadiliello/searchqa
hf_split: validation
columns: {id: key, question: question, answer: answers}
prompt: |-
  Search results:
  {{ context }}

  Clue: {{ question }}

  Name what the clue describes, in as few words as you can. End with a line "Answer: ...".
grader: searchqa # env.grader=f1 gives MRQA's other metric
note: This is MRQA's edition of SearchQA, with all of a clue's search results in the prompt.

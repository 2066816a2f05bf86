# ChemLLMBench (Guo et al., 2023): reaction prediction. env.path is
# data/reaction_prediction/uspto_test.csv of ChemFoundationModels/ChemLLMBench.
defaults: [tasks, _self_]
columns: {question: reactant, answer: product}
prompt: |-
  These reactants and reagents, written as SMILES, are brought together:
  {{ reactant }}

  What is the main product? End with a line "Answer: ...", holding only its SMILES.
grader: chemllmbench
note: This is reaction prediction without examples, one of ChemLLMBench's eight tasks.

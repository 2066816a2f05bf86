# LiveMathematicianBench: questions on theorems in new arXiv papers. env.path is one month's file,
# such as data/202602/qa_202602_final.json of the Hugging Face data set
# LiveMathematicianBench/LiveMathematicianBench.
defaults: [tasks, _self_]
_target_: skillrc.envs.tasks.environment.LiveMathematicianBench
columns:
  id: []
  question: mcq.question
  answer: mcq.correct_choice.text
  choices: mcq.choices
  cluster: [paper_link]
# The options follow it, shuffled.
prompt: |-
  Work out which one of the options below is the best answer, then give its letter in \boxed{}.

  {{ question }}
grader: choice
max_tokens: 16384
note: >-
  A reply that settles on no option scores 0, where LiveMathematicianBench takes its last lone
  letter from A to E.

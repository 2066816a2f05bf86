# Omni-MATH (Gao et al., 2024). Its leaderboard's judge is GPT-4o.
defaults: [tasks, _self_]
_target_: skillrc.envs.tasks.environment.OmniMath
path: hf:KbsdJames/Omni-MATH
hf_split: test
columns: {question: problem, answer: answer}
prompt: |-
  {{ problem }}

  Work it out, then give the final answer in \boxed{}.
grader: judge
max_tokens: 16384
note: Omni-MATH is judged here with skillrc's prompt, not the benchmark's.

# Each line is an override of `skillrc run`, and the command line has the last word.
format: $format

skill: $skill
content: none,true,placebo,irrelevant

env: tasks
env.path: $tasks
env.system: Carry out the task. Reply with the answer alone.
# Or contains, regex, f1, choice, numeric, math, anls, judge, rubric, command, or grade.py:function
env.grader: exact
# env.columns.question: Your heading
# env.columns.answer: Your heading
# judge: gpt   # for the graders judge and rubric

# Or several, as in gpt,qwen. Or an agent program: claude_code, codex, command, ...
executor: gpt
# executor.model: gpt-6-luna

repeats: 1
# max_cost: 5   # dollars, for the whole study

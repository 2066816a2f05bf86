# Each line is an override of `skillrc run`, and the command line has the last word.
format: $format

skill: $skill
content: none,true,placebo,irrelevant

env: tasks
env.path: $tasks
${briefs}env.system: Carry out the task. Reply with the answer alone.
# One of auto, choice, numeric, math, exact, contains, regex, f1, anls, promptfoo, judge, rubric,
# expectations, preference, command, or grade.py:function
env.grader: $grader
# env.answers: auto   # or as_written, from_0, from_1, split
# env.columns.question: Your heading
# env.columns.answer: Your heading
${judges}judge: gpt   # reads the replies that the rules are unsure of; judge, rubric and preference need one

# Or several, as in gpt,qwen. Or an agent program: claude_code, codex, command, ...
executor: $executor
$model
$temperature
repeats: $repeats
# max_cost: 5   # dollars, for the whole study

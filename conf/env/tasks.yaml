_target_: skillrc.envs.tasks.environment.OwnTasks
path: null # CSV, TSV, JSON, JSONL, YAML, Parquet, xlsx, a folder of splits, or hf:owner/name
sheet: null
hf_config: null
hf_split: null
hf_revision: null
root: null # a further folder in which the paths in cells may lie
hide: [] # further files and folders that no task's folder shows
columns: {} # id, question, answer, choices, family, cluster, split, folder, images, files, passage
prompt: null # a Jinja template; by default the files, the passage, the question and its choices
layout: auto # finds passages, and options under other names; or plain
split: null # all, train, validation or test; by default the file's test split, or else all
split_shares: [0.4, 0.2, 0.4] # of train, validation and test, where the file does not say
split_seed: 0
answers: auto # or as_written, from_0, from_1 (indexes into the choices), split (at | or ;)
decimal: auto # or comma, point: the decimal mark of answers that are numbers
grader: auto # choice, numeric, math, exact, expectations, promptfoo or preference, as the data suits
grading: {}
judge_sees_work: true # an agent's actions and files, as well as its last message
checks: # of a grader that may run an agent's or a model's code. See docs/sandbox.md
  sandbox: auto
max_tokens: 2048 # of a reply, which gets more if it needs it, unless you set a limit

_target_: skillrc.envs.tasks._environment.OwnTasks
path: null
grader: exact
grading: {}
max_tokens: 2048 # of a reply, unless executor.max_tokens is set

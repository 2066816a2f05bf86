_target_: skillrc.envs.inspect.environment.InspectTask
task: null # FILE.py@NAME, or PACKAGE/NAME as in inspect_evals/livebench
args: {} # of the task's function, as in env.args.category=math
scorer: null # which, if the task has several
metric: null # which key, if the scorer gives a dict
family: null # a key of the samples' metadata
cluster: null # a key of the metadata that near-duplicates share
split: null # train, validation or test; by default all the samples
split_shares: [0.4, 0.2, 0.4]
split_seed: 0
max_calls: 200 # to the executor in one episode, beside the task's own limits
max_tokens: 4096 # of a reply, which gets more if it needs it, unless you set a limit
workers: 16 # samples, and so sandboxes, open at once in a job
has_judge: ${oc.select:judge._target_,false} # follows judge=

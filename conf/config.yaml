defaults:
  - executor: gpt
  - content: "true"
  - representation: insights
  - presentation: auto
  - demo_pair: all
  - env: alfworld
  - executor@judge: null
  - executor@refiner: null
  - method: null
  - embeddings: local
  - server: none
  - _self_
  - experiment: null
  - override hydra/launcher: local
  - override hydra/sweeper: study

study: null # the folder's name; by default made from the cells
output_dir: outputs

skill: null # a file, a folder or a Python object, in place of the representation's own
leave_out: null # of a plugin or library: each, or names; also plays it without each such skill
budget: null # tokens of skill in a prompt; by default a whole document, or 2048 of a ranked pool
placebo_seeds: 200 # each task draws one of so many shuffles
irrelevant: null # a file of text for that control, in place of ours
pool_method: null # a name, if the swept skills are replicate pools of one method

tasks: null # the size of a seeded sample, balanced by family; by default all
unseen_only: false # leave out the tasks that trained or validated a checkpoint
subset: null # tasks to analyse by themselves too: a number, or a file of their ids
repeats: 1
actions: lenient # in games, find the action among labels, marks and thoughts; or as_written
seed: 0 # of the task order, the placebo and the bootstrap

concurrency: 16 # calls in flight for each executor, over all its jobs
jobs: null # jobs at a time; by default one for each executor, and on Slurm four
detach: false # on Slurm, return as soon as the jobs are queued

max_cost: null # dollars, for the whole study
dry_run: false # only show the plan, and what it may cost
reuse: null # another study, or all in output_dir, whose episodes are taken over where they fit, after a replay
replay: false # check for drift on the tasks whose arms a failure has parted

rounds: 20 # of evolution
evolve:
  train: null # tasks, as far as there are any; by default 60, or as many as tasks says
  validation: null # likewise 60
  held_out: null # likewise 200
  skill_tokens: 4096 # a longer proposal is rejected
  trace_characters: 4000 # of a task, and of a trajectory, as the refiner sees them
  max_rollouts: null # a common budget, for each method
  max_total_tokens: null
  gate: false # accept only edits that beat the incumbent and their own placebo
  gate_alpha: 0.05

attribute:
  episodes: 2200 # at most, for each executor, to screen and confirm
  by: item # or section
  fdr: 0.1
  keep: promising # in the pruned skill: what may still add the margin. Or only what is helpful

executors: {} # settings for one executor of a sweep, as in executors.qwen.tokenizer=DIR

pinned: {} # an experiment's own model for an executor, in place of today's

# By model, in place of what the genai-prices table says.
prices: {} # dollars for a million tokens: input, output, cached, cache_write
context_windows: {} # tokens, for a server that does not say

# The commits that a started server loads.
revisions:
  Qwen/Qwen3-8B: b968826d9c46dd6066d109eabc6255188de91218

analysis:
  margin: 0.05
  interval: adjusted_t # or bootstrap
  resample: auto # clusters where the tasks have them; or task, family (stratified) or cluster
  weights: task # or family
  rule: default # or paper
  resamples: 20000 # of the bootstrap
  trust: [] # causes of doubt that are part of your task, such as reading,call_cap
  source: folder # or wandb: where the last job reads the outcomes

stop:
  verdicts: null # effects, such as gain,content: stop once their verdicts are in or out of reach
  looks: null # evenly spaced, the last with all the tasks; by default 5, or fewer for under 50 tasks
  early: true # false plays the rest after all

wandb:
  mode: null # online, offline or disabled; by default offline unless logged in
  project: skillrc
  entity: null

hydra:
  mode: MULTIRUN
  output_subdir: null
  job:
    name: skillrc
  hydra_logging:
    root:
      level: WARNING
  job_logging:
    root:
      level: WARNING
  help:
    app_name: skillrc
    header: |
      Runs or resumes a study. A list of levels is swept:

        skillrc run -m executor=gpt,qwen content=none,true,placebo
        skillrc run experiment=quickstart
    footer: docs/reference.md explains each key. For Hydra's own flags, use --hydra-help.

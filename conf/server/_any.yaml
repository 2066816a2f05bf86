args: "" # added to the command
revision: null # by default from `revisions`, or else the newest, which the study then keeps
start_minutes: 30
slurm: # for its job, over the keys of hydra.launcher
  gpus_per_node: 1
  cpus_per_task: 8
  mem_gb: 48

defaults:
  - slurm
  - _self_

partition: null # the cluster's default
account: null
timeout_min: 240
mem_gb: 4
cpus_per_task: 1
array_parallelism: 8 # jobs at a time

defaults:
  - submitit_slurm
  - _self_

# Jobs resume, so one that reaches its time limit is put back in the queue.
max_num_timeout: 20

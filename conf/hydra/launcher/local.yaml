defaults:
  - submitit_local
  - _self_

# A year. At its usual limit of 60 minutes, submitit interrupts and restarts a local job.
timeout_min: 525600

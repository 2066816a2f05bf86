_target_: skillrc.envs.spreadsheet.environment.Spreadsheets
data: null # the folder that holds dataset.json
split: test # or train, validation, all
grading: hard # or soft: the share of a task's test cases that pass
max_steps: 5
sandbox: bubblewrap # or docker, podman; none runs the model's code with all your rights
image: null # for docker or podman
seconds: 60 # for each script
memory_mb: 2000

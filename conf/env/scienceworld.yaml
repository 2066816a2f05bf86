_target_: skillrc.envs.scienceworld.environment.ScienceWorld
split: test # or train, dev
types: null # one or a list, as in [boil,find-plant]; by default all 30
simplifications: easy # or none, or a list, as in [easy,openContainers]
wrong_focus: zero # or keep: the score that was reached before it
jvms: 8 # at most, in each job; each plays one episode at a time
max_steps: 100
max_calls: 200

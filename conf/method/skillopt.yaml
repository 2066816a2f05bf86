_target_: skillrc.evolve.methods.skillopt.SkillOpt
tasks_per_step: 40
tasks_per_analyst: 8
patches_per_merge: 8
first_edits: 4 # a step's edit budget falls from this, by a cosine,
last_edits: 2 # to this,
decay_epochs: 4 # over so many rounds, and then stays
slow_update_tasks: 20 # compared under the previous and the current epoch's skill

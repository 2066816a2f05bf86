_target_: skillrc.evolve.methods.evoskill.EvoSkill
frontier: 3 # programs that are kept
parent: best # or random, or round_robin
families: 3 # task families in an iteration
per_family: 2 # training tasks from each
patience: 5 # it stops after so many proposals in a row stay out of the frontier; null never stops

_target_: skillrc.evolve.methods._evoskill.EvoSkill
frontier: 3 # programs that are kept
parent: best # or random, or round_robin
categories: 3 # task families in an iteration
per_category: 2 # training tasks from each
patience: 5 # it stops after so many proposals in a row stay out of the frontier; null never stops

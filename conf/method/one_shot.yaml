_target_: skillrc.evolve.methods.one_shot.OneShot
examples: 16 # training tasks that the writer sees

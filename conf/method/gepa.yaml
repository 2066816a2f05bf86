_target_: skillrc.evolve.methods.gepa.Gepa
minibatch: 3 # training tasks that a reflection sees, and on which a child must beat its parent

_target_: skillrc.evolve.methods.gso.Gso
failures: 8 # failed training tasks that the diagnoser and the reviser see
regression_weight: 2 # on validation, gains must exceed this many times the losses

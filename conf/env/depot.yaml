_target_: skillrc.envs.depot._environment.Depot
goods: 12 # kinds of parcel, each with its rule

_target_: skillrc.envs.depot.Depot
goods: 12 # kinds of parcel, each with its rule

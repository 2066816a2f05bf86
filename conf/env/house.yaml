_target_: skillrc.envs.house._environment.House

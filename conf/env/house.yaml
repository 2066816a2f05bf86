_target_: skillrc.envs.house.House

_target_: skillrc.skills._embedders.Words

_target_: skillrc.skills.retrievers.AsWritten

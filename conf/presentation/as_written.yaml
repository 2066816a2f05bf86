_target_: skillrc.skills._retrievers.AsWritten

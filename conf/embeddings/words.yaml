_target_: skillrc.skills.embeddings.Words

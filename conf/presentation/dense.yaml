_target_: skillrc.skills.embeddings.Dense
embeddings: ${embeddings}

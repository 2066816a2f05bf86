_target_: skillrc.skills._dense.Dense
embeddings: ${embeddings}

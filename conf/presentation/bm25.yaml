_target_: skillrc.skills.retrievers.Bm25

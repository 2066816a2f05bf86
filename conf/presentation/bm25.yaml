_target_: skillrc.skills._retrievers.Bm25

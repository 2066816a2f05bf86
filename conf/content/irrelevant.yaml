kind: irrelevant

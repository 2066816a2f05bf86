_target_: skillrc.evolve.methods.expel.Expel
retries: 3 # of a failed task, each after a reflection
success_group: 8 # successes in one critique
rules: 20 # from so many, additions are discouraged; from 5 more, a removal takes 3 votes
demonstrations: 2 # solved tasks that each task gets; the source has 2 for ALFWorld, 6 for HotpotQA
pass_score: 1.0 # the least score that counts as a success; lower it for graded tasks

_target_: skillrc.evolve.methods.skillgen.SkillGen
candidates: 8 # one a round, until one passes
sample: 120 # the most validation tasks that verify a candidate
min_gain: 3 # repairs less regressions, against no skill, that a pass needs
min_gain_share: 0.05 # or this share of the sample, if that is more
cluster_size: 15 # trajectories in a cluster, as far as 2 to 8 clusters allow
contrasts: 20 # the closest pairs of a failure and a success that are compared
pass_score: 1.0 # the least score that counts as a success; lower it for graded tasks

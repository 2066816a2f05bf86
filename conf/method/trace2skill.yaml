_target_: skillrc.evolve.methods.trace2skill.Trace2Skill
analyst_turns: 20 # tries at proving a failure's diagnosis; 0 takes one call's word for it
reports_per_patch: 1
patches_per_merge: 5
max_lines: 500 # of SKILL.md's body
format_fixes: 3

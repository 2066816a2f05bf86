_target_: skillrc.envs.alfworld.environment.Alfworld
data: null # the folder that holds json_2.1.1; by default ALFWORLD_DATA, then ~/.cache/alfworld
split: valid_unseen
engine: native # or official
demos: null # a file like ReAct's alfworld_3prompts.json, in place of ours
reword: all # which commands are put in a game's own words; or placing, for put and move alone
max_steps: 30
max_calls: 60
# The games that alfworld 0.4.2 downloads.
download_url: https://github.com/alfworld/alfworld/releases/download/0.4.0/json_2.1.2_tw-pddl.zip
download_sha256: eea90499df27b9cb3147d1d1927264146d38194b575e25f70a82875545742dcb

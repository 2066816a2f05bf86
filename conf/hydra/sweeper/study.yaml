_target_: hydra_plugins.skillrc_sweeper.sweeper.StudySweeper
params: null

_target_: hydra_plugins.skillrc_sweeper.sweeper.StudySweeper
params: null
further: [] # sweeps that join the study, each replacing some factors of the first

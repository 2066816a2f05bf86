name: procedures
path: null # by default, the environment's own pool of this name

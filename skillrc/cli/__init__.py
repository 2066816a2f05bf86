"""Commands and jobs. With the sweeper plugin, the only code that knows Hydra."""

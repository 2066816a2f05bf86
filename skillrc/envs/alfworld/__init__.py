"""ALFWorld (Shridhar et al., 2021), played from its official game files."""

from skillrc.envs.alfworld.environment import open_game

__all__ = ["open_game"]

"""Environments: tasks, and games to reset and step."""

from skillrc.envs.protocol import Environment, Game, Split, Step, Task

__all__ = ["Environment", "Game", "Split", "Step", "Task"]

"""Distillation: pools of items from the trajectories of training tasks."""

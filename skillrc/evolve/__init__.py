"""Skills that are learned: distilled from trajectories, or evolved under held-out testing."""

from skillrc.evolve.lab import Case, Desk, Lab, Method, Rollout
from skillrc.store.evolution import Draft

__all__ = ["Case", "Desk", "Draft", "Lab", "Method", "Rollout"]

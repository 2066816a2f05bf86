"""Skills that are learned: distilled from trajectories, or evolved under held-out testing."""

from skillrc.evolve._lab import Case, Desk, Lab, Rollout
from skillrc.evolve._method import Method
from skillrc.store._evolution import Draft

__all__ = ["Case", "Desk", "Draft", "Lab", "Method", "Rollout"]

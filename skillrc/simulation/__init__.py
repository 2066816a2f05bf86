"""Simulated executors and refiners, whose effects are planted and so known."""

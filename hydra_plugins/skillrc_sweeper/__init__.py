"""Hydra loads plugins from this namespace alone, and does so in every Hydra program."""

"""Decides whether a skill passes. `docs/gate.md` explains each rule."""

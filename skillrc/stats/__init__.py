"""Arrays in, estimates out. Pure and seeded."""

# Reports quote these, and must not import SciPy for them.
POWER = 0.8
MOST_TASKS = 1_000_000
# The confirmation alone bounds the rate of false discoveries, so the screen can be more lenient.
LENIENCE = 2

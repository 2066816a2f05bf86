"""Players: they turn a task and a skill into a played episode."""

"""Agent programs: one call is a whole run, in a copy of the task's folder."""

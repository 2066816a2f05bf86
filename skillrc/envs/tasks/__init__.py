"""A user's own tasks, from a table."""

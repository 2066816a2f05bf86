"""Points at lines of a skill that may not carry over to new tasks."""

"""Has a model draft tasks for a skill whose body it never sees."""

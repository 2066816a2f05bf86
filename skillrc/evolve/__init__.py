"""Makes skills from experience."""

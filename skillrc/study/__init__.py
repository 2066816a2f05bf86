"""Plans a study, checks it, runs it and resumes it."""

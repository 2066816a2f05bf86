"""Programs that are sent into the sandbox as text, and so import nothing of ours."""

"""All that imports Inspect. It runs in a process of its own, which never sees a skill."""

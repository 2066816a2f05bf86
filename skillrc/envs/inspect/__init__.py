"""Tasks of Inspect AI, played by their own solvers and scorers."""

"""Which items of a skill help, hurt or do nothing: the analysis, and its report."""

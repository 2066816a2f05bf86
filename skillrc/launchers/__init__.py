"""Runs a design's jobs, on this machine or on Slurm."""

"""Runs other people's programs and models' scripts, within limits."""

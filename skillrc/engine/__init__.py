"""Buys calls: retries, pacing, the budget, and storing every reply once."""

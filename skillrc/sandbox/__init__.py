"""Runs untrusted programs and scripts within limits, and ends all that they start."""

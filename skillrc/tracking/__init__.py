"""Talks to Weights & Biases. Its client only ever runs in a worker process: see `process`."""

"""A refiner whose way of learning is known, and which knows only what it is sent."""

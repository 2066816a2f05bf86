"""Turns the command line into a typed `Design`, through Hydra."""

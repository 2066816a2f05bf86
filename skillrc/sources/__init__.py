"""Turns studies, tables and other tools' logs into one table of outcomes."""

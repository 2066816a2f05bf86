"""Graders: a problem and an attempt go in, a score and feedback come out."""

from skillrc.graders.protocol import Attempt, Grade, Grader, GraderError, Judge, Problem

__all__ = ["Attempt", "Grade", "Grader", "GraderError", "Judge", "Problem"]

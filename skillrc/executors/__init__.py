"""Executors: a prompt goes in and a reply comes out."""

from skillrc.executors.protocol import (
    ContextOverflowError,
    Executor,
    ExecutorError,
    FaultKind,
    Findings,
    Reply,
    Request,
)

__all__ = [
    "ContextOverflowError",
    "Executor",
    "ExecutorError",
    "FaultKind",
    "Findings",
    "Reply",
    "Request",
]

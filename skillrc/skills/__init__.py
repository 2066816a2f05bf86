"""Skills: reading, presenting, counting tokens and building controls."""

from skillrc.skills.retrievers import Memory, Query, Retriever

__all__ = ["Memory", "Query", "Retriever"]

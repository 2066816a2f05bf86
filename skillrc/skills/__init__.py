"""Skills: reading, presenting, counting tokens and building controls."""

from skillrc.skills._memory import Memory, Query
from skillrc.skills._retrievers import Retriever

__all__ = ["Memory", "Query", "Retriever"]

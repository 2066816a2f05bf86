"""Skills: reading, presenting, counting tokens and building controls."""

from skillrc.skills._retrievers import Retriever

__all__ = ["Retriever"]

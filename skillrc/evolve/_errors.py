class UnfinishedError(Exception):
    """The work cannot go on for now. What was bought is kept."""


class CappedError(UnfinishedError):
    """`max_cost` is spent."""

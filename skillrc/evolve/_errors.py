class UnfinishedError(Exception):
    """No pool could be written. What was bought is kept."""


class CappedError(UnfinishedError):
    """`max_cost` is spent."""

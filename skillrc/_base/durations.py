from datetime import UTC, datetime

_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def duration(seconds: float) -> str:
    """In the largest unit of which there are at least two."""
    unit, size = next((it for it in _UNITS if seconds >= 2 * it[1]), ("second", 1))
    count = round(max(seconds, 0) / size)
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def age(then: str, at: str | None = None) -> str:
    """Between two stored times, or from one until now."""
    end = datetime.fromisoformat(at) if at else datetime.now(UTC)
    return duration((end - datetime.fromisoformat(then)).total_seconds())

import pytest

from skillrc.store.plan import PlannedExecutor


@pytest.mark.parametrize(
    ("identity", "expected"),
    [
        ({"temperature": 0}, True),
        ({"choose": False}, True),
        ({"temperature": 0.7}, False),
        ({"simulated": True}, False),
        ({"command": "agent"}, None),
    ],
)
def test_only_an_executor_that_is_known_to_sample_is_said_to(identity, expected):
    assert PlannedExecutor(identity=identity, tokenizer="words").is_greedy is expected

"""The 1,000 real products. Expected values are from the official code, with Lucene and seed 0."""

import pytest

from skillrc.envs.webshop.environment import WebShop

pytestmark = pytest.mark.slow

PILLOWS = """
b09hkzs7lv b08qvdnjc7 b08k7ldm7q b07t9lzkm7 b08l2zdwn2 b094qgvqlk b07p24zmxk b09dyfzm1x b07xcy8dnd
b078pklzfb
"""


def test_the_goals_results_and_rewards_are_the_official_ones(real_data):
    env = WebShop(data=real_data / "webshop")
    assert WebShop(data=env.data, split="train").tasks()[-1].id == "session-6909"
    assert len(WebShop(data=env.data, goals="human").tasks()) == 13
    game = env.open(env.tasks()[0])
    assert game.reset().observation.endswith(
        'with size: 28" x 28", and price lower than 30.00 dollars [SEP] Search'
    )
    results = game.step("search[pillow]")
    assert "Page 1 (Total results: 20)" in results.observation
    assert results.admissible[2:] == [f"click[{asin}]" for asin in PILLOWS.split()]
    for options, score in [([], 0.8), (['28" x 28"'], 1)]:
        game.reset()
        game.step("search[ambesonne abstract throw pillow]")
        steps = [game.step(f"click[{it}]") for it in ("b0743jkhbv", *options, "buy now")]
        assert steps[-1].score == score

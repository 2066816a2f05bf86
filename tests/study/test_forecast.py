"""The likely cost and its range, against published bills, known truths and a server's own bill."""

import math
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.forecast import logged_shoppers, published
from benchmarks.simulated_costs import KINDS, watch
from skillrc import InputError
from skillrc.evolve.forecast import forecast_methods
from skillrc.launchers.display import Outlook
from skillrc.study.checks import ExecutorChecks
from skillrc.study.forecast import (
    Estimate,
    RunningTotal,
    check_context_windows,
    first_prompts,
    forecaster_after,
)
from skillrc.study.progress import Progress
from tests.support.evolution import DEPOT, evolve
from tests.support.studies import ARMS, GPT, design_of, prepare_launch, preview

PRICE = ("executor.price.input=1", "executor.price.output=4")


def forecast(studies, *arguments):
    (only,) = preview(design_of(*studies.command(*arguments)), print)[1]
    return only


def figures(line):
    return [float(it) for it in re.findall(r"\$(\d+\.\d+)", line)]


def confirm_it_narrows_and_holds(kind, wrong_by):
    stops = (0, 40, 100, 300)
    runs = [watch(kind, seed, stops, wrong_by) for seed in range(40)]
    for stop, widest in zip(stops[1:], (3, 2, 1.3), strict=True):
        assert sum(it[stop].low < bill < it[stop].high for bill, it in runs) >= 30
        assert sum(it[stop].high / it[stop].low for _, it in runs) / 40 < widest


@pytest.mark.parametrize("wrong_by", [None, 0.2, 5])
@pytest.mark.parametrize("kind", KINDS)
def test_the_range_narrows_round_the_truth_whatever_the_first_guess(kind, wrong_by):
    confirm_it_narrows_and_holds(KINDS[kind], wrong_by)


@pytest.mark.slow
def test_it_does_so_on_logged_episodes(real_data):
    confirm_it_narrows_and_holds(logged_shoppers(real_data), None)


@pytest.mark.slow
def test_the_first_figure_is_near_each_published_bill(real_data, real_games, real_tokenizers):
    checks = dict(published(real_data, real_games))
    assert len(checks) == 12
    for true, (likely, low, high) in checks.values():
        assert low < true < high < 4 * low
        assert likely == pytest.approx(true, rel=0.4)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5), st.floats(0, 1e6)), max_size=30),
    st.lists(st.integers(0, 50), min_size=3, max_size=3),
    st.floats(1, 1000),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_any_parts_give_finite_figures_in_order(parts, left, factor, begun, running):
    total = RunningTotal({n: Estimate.around(it, factor) for n, it in enumerate((0, 1e-4, 3))})
    for part in parts:
        total.add(*part)
    under_way = (int(share * sum(left)) for share in (begun, running))
    likely, low, high = total.rest(Counter(dict(enumerate(left))), max(left), *under_way)
    assert 0 <= low <= likely <= high < math.inf
    assert (likely > 0) == any(left[1:])


def test_a_corrected_price_applies_to_the_rest(studies):
    arguments = (ARMS, "demo_pair=01")
    studies.play(*arguments, *PRICE, "max_cost=0.3")
    before = forecast(studies, *arguments, *PRICE)
    after = forecast(studies, *arguments, "executor.price.input=10", "executor.price.output=40")
    assert 0 < before.done < before.planned
    assert after.dollars == pytest.approx(before.dollars.times(10))


def test_reasoning_raises_the_first_figure(studies):
    plain = forecast(studies, *GPT, *PRICE)
    thinking = forecast(studies, *GPT, *PRICE, "executor.reasoning_effort=high")
    assert thinking.dollars.likely > 1.5 * plain.dollars.likely


@pytest.mark.slow
def test_a_resume_starts_from_what_was_played(studies, server):
    arguments = (*GPT, *PRICE, ARMS, "demo_pair=01", "concurrency=3")

    def said():
        design = design_of(*studies.command(*arguments))
        with prepare_launch(design, print) as number:
            launch = design.folder.launch(number)
            outlook = Outlook.of(design, launch)
            progress = Progress(design.folder, launch.plan, watch=outlook and outlook.add)
            return outlook and (outlook.at_start(progress), outlook.so_far(progress))

    _, low, high = figures(said()[0])
    studies.play(*arguments, "max_cost=0.4")
    bought = len(server.requests)
    rest, whole = map(figures, said())
    studies.play(*arguments)
    # The server bills each reply as 1,000 tokens read and 10 written.
    bill, paid = (0.00104 * it for it in (len(server.requests), bought))
    assert rest[1] < bill - paid < rest[2]
    assert whole[0] == pytest.approx(paid, abs=0.01)
    assert whole[2] < bill < whole[3] < whole[2] + (high - low) / 3
    assert said() is None


@pytest.mark.slow
def test_a_launch_shows_the_price_first_and_then_follows_it(studies, server, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "200")
    server.delay = 0.03
    done = studies.launch(*GPT, *PRICE, ARMS, "demo_pair=01", "concurrency=3", "max_cost=9")
    assert done.returncode == 0, done.stderr
    first = re.search(r"That is likely to cost about .* It stops at max_cost=9\.", done.stderr)
    _, low, high = figures(first[0])
    last = figures(re.findall(r"\$[\d.]+ of about .*?\)", done.stderr)[-1])
    assert last[1] == pytest.approx(0.00104 * len(server.requests), rel=0.2)
    assert last[3] - last[2] < (high - low) / 2


def test_the_rounds_so_far_price_the_rest_of_an_evolution(tmp_path):
    arguments = [*PRICE, "refiner.price.input=1", "refiner.price.output=4", "method=gepa"]
    arguments += ["evolve.train=12", "evolve.validation=12", "evolve.held_out=12"]
    design = design_of(*DEPOT, *arguments, "rounds=4", "study=test", f"output_dir={tmp_path}")

    def spent_after(rounds):
        evolve(tmp_path, *arguments, f"rounds={rounds}")
        return sum(it.dollars for it in design.folder.charges())

    paid = spent_after(1)
    plan, _ = preview(design, print)
    forecaster = forecaster_after(design, plan, ExecutorChecks(design, plan).token_counter)
    (rest,) = forecast_methods(design, plan, forecaster)
    assert rest.rounds == 3
    # A round's bill has No Skill's too, and rollouts that scoring has paid for are counted twice.
    assert rest.dollars.likely / 3 == pytest.approx(paid, rel=0.5)
    assert rest.dollars.low < spent_after(4) - paid < rest.dollars.high


@pytest.mark.parametrize(
    ("limit", "room", "fits"), [("auto", 300, True), ("auto", 100, False), (2048, 300, False)]
)
def test_only_our_own_reply_limit_shrinks_to_the_window(studies, tmp_path, limit, room, fits):
    path = tmp_path / "tasks.csv"
    path.write_text("question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(4)))
    arguments = [*GPT, "env=tasks", f"env.path={path}", "content=none", f"output_dir={tmp_path}"]
    design = design_of(*arguments)
    plan, _ = preview(design, print)
    counter = ExecutorChecks(design, plan).token_counter
    window = sum(first_prompts(design, plan, counter)[0][0]) + room
    tight = design_of(
        *arguments, f"executor.context_window={window}", f"executor.max_tokens={limit}"
    )
    if fits:
        assert list(check_context_windows(tight, plan, counter)) == []
    else:
        with pytest.raises(InputError, match=r"cannot hold a first prompt.*OLLAMA_CONTEXT_LENGTH"):
            list(check_context_windows(tight, plan, counter))

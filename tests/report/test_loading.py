"""Loading rates and the forced arm, from tables."""

import io
from itertools import product

import numpy as np
import pytest
from rich.console import Console
from scipy.stats import binomtest

from skillrc import InputError, analyze
from skillrc.audit.gate.decision import judge
from skillrc.audit.gate.request import Request
from skillrc.audit.gate.summary import summary
from skillrc.audit.loading_report import seldom_line
from skillrc.audit.pilot import pilots
from skillrc.audit.report import audit_report
from skillrc.audit.results import analyze_source
from skillrc.report.terminal import print_report
from tests.support.outcomes import find, numbers, rows, tagged, warning

FORCED_EFFECTS = ("forced_gain", "forcing")


def first(count, tasks=100):
    return [int(n < count) for n in range(tasks)]


def with_column(table, name, **arms):
    """Each arm has a value for each task."""
    return [
        {**it, name: arms[it["content"]][int(it["task"][1:])] if it["content"] in arms else None}
        for it in table
    ]


def study(loads=10, **arms):
    return with_column(rows(**arms), "loaded", true=first(loads))


def sentence(results):
    return results["conclusions"][0]["sentence"]


def test_nothing_known_is_no_row_and_no_word():
    results = analyze(tagged(rows(none=first(10), true=first(60)), loaded=None))
    assert results["loading"] == []
    assert "load" not in sentence(results)


@pytest.mark.parametrize("loads", [0, 10, 50, 100])
def test_the_rate_is_told_and_changes_no_effect(loads):
    scores = {"none": first(10), "true": first(60)}
    results = analyze(study(loads, **scores))
    exact, (row,) = binomtest(loads, 100).proportion_ci(), results["loading"]
    assert (row["executor"], row["content"], row["rate"]) == ("a", "true", loads / 100)
    assert (row["low"], row["high"]) == pytest.approx(tuple(exact))
    assert results["effects"] == analyze(rows(**scores))["effects"]
    assert sentence(results).startswith("The skill was seldom loaded") == (loads < 50)
    assert "The skill helps a" in sentence(results)


def test_repeats_and_the_tasks_of_a_cluster_do_not_narrow_the_interval():
    table = study(0, none=first(10), true=first(60))
    repeated = [it for n in range(5) for it in tagged(table, repeat=n)]
    assert analyze(repeated)["loading"][0]["high"] == pytest.approx(1 - 0.025 ** (1 / 100))
    clustered = [{**it, "cluster": it["task"][:3]} for it in repeated]
    assert analyze(clustered)["loading"][0]["high"] == pytest.approx(1 - 0.025 ** (1 / 10))


@pytest.mark.parametrize(
    "cut",
    [
        {"loaded": None},
        {"loaded": "NA"},
        {"end": "out_of_time"},
        {"end": "out_of_context", "doubt": None},
        {"doubt": "call_cap"},
        {"finish_reason": "length"},
        {"error": "It crashed."},
        {"end": "unfinished"},
        {"score": None},
    ],
    ids=str,
)
def test_what_is_unknown_or_was_cut_short_is_not_a_no(cut):
    table = study(10, none=first(10), true=first(10))
    table = [it | cut if it["loaded"] == 0 else it for it in table]
    analysis = analyze_source(table)
    (row,) = analysis.results["loading"]
    assert (row["rate"], row["episodes"], row["seldom"]) == (1, 10, False)
    assert analysis.outcomes.table["loaded"].drop_nulls().to_list() == [True] * 10
    if row["unknown"]:
        assert (row["unknown"], row["bounds"]) == (90, [0.1, 1])


def test_a_load_before_a_time_out_counts():
    table = tagged(study(100, none=first(0), true=first(0)), end="out_of_time")
    assert analyze(table)["loading"][0]["episodes"] == 100


@pytest.mark.parametrize(("known", "is_seldom"), [(1, False), (20, True)])
def test_one_known_episode_among_many_does_not_make_a_skill_seldom_loaded(known, is_seldom):
    loads = [False] * known + [None] * (100 - known)
    results = analyze(with_column(rows(none=first(5), true=first(5)), "loaded", true=loads))
    assert ("seldom" in sentence(results)) == is_seldom
    assert ("unknown in 80 more" in sentence(results)) == is_seldom


def test_a_spreadsheets_words_are_read_and_others_are_refused(tmp_path):
    words = ["TRUE", "wahr", "1.0", "Yes", "FALSCH", "0", "no", "", "n/a", "unknown"]
    lines = [f"a;{arm};t{n};1;{it}" for arm in ("true", "placebo") for n, it in enumerate(words)]
    (path := tmp_path / "t.csv").write_text("\n".join(["model;arm;task;score;Loaded", *lines]))
    row = find(analyze(path)["loading"], content="true")
    assert (row["loaded"], row["episodes"], row["unknown"]) == (4, 7, 3)
    path.write_text(path.read_text().replace("Yes", "maybe"))
    with pytest.raises(InputError, match=r'Line 5 .* "maybe" as its loaded. Write true or false'):
        analyze(path)


def test_two_rows_of_one_episode_that_disagree_say_nothing():
    table = tagged(study(100, none=first(5), true=first(5)), repeat=0)
    (row,) = analyze([*table, table[-1] | {"loaded": 0}])["loading"]
    assert (row["rate"], row["unknown"]) == (1, 1)


def test_false_triggers_are_counted_apart():
    table = with_column(rows(none=first(0), true=first(40)), "loaded", true=first(40))
    table = [it | {"should_trigger": 10 <= int(it["task"][1:]) < 45} for it in table]
    results = analyze(table)
    (row,) = results["loading"]
    assert (row["rate"], row["tasks"], row["seldom"]) == (pytest.approx(30 / 35), 35, False)
    unwanted, exact = row["false_triggers"], binomtest(10, 65).proportion_ci()
    assert [unwanted[it] for it in ("rate", "low", "high")] == pytest.approx([10 / 65, *exact])
    assert find(results["effects"], effect="gain")["tasks"] == 100

    results = analyze(tagged(study(80, none=first(0), true=first(0)), should_trigger=False))
    assert results["loading"][0]["rate"] is None
    assert "should not trigger it, it was loaded by a in 80 of 100" in sentence(results)
    assert audit_report(results).tables["loading"].rows == [["a", "true", "80% (71% to 87%)"]]


def test_a_control_that_loads_at_another_rate_and_a_baseline_that_loads_are_named():
    table = rows(none=first(0), placebo=first(0), irrelevant=first(0), true=first(80))
    loads = {"true": first(90), "placebo": first(20), "irrelevant": first(88), "none": first(2)}
    results = analyze(with_column(table, "loaded", **loads))
    assert [it["content"] for it in results["loading"] if "against_true" in it] == ["placebo"]
    assert "placebo was loaded less often than the skill, by 70" in warning(
        results, "controls_loaded"
    )
    assert "less often than the skill, so its verdicts are withheld" in sentence(results)
    assert "a: 2 episode(s) without the skill" in warning(results, "baseline_loaded")


@pytest.mark.parametrize("rule", ["default", "paper"])
def test_a_control_that_is_not_loaded_decides_nothing_on_its_executor(rule):
    table = rows(none=first(0), placebo=first(0), true=first(80))
    table = [it | {"family": it["task"][:3]} for it in table]
    unread, read = (with_column(table, "loaded", true=first(90), placebo=first(n)) for n in (0, 90))
    analysis = analyze_source(unread + tagged(read, executor="b"), rule=rule)
    for key in ("effects", "gaps", "breakdowns"):
        for row in analysis.results[key]:
            rests_on_it = row["effect"] != "gain" and "a" in (row["executor"], row.get("reference"))
            assert (row.get("withheld", {}).get("cause") == "unloaded_control") == rests_on_it
    decision = judge(analysis, Request.of(), lambda _: None)
    failed = [it for it in decision["bars"] if it["outcome"] != "passed"]
    assert [(it["executor"], it["bar"], it["verdict"]) for it in failed] == [
        ("a", "content", "undecided")
    ]
    assert "*Withheld.* On a, the placebo was loaded less often" in summary(decision)


@pytest.mark.parametrize("loads", range(4, 12))
def test_loading_alone_never_gives_content_however_many_controls_there_are(loads):
    arms = {"true": first(loads, 12), "placebo": first(0, 12), "irrelevant": first(loads, 12)}
    table = with_column(
        rows(none=first(0, 12), **arms | {"irrelevant": [0] * 12}), "loaded", **arms
    )
    assert find(analyze(table)["effects"], effect="content")["verdict"] == "undecided"


def test_a_methods_pools_are_withheld_if_one_control_is_not_loaded():
    table = rows(none=first(0), placebo=first(0), true=first(80))
    pools = [
        it | {"representation": f"p{n}", "pool_method": "m"}
        for n in (0, 89, 90)
        for it in with_column(table, "loaded", true=first(90), placebo=first(n))
    ]
    results = analyze(pools)
    assert find(results["pools"], effect="content")["withheld"]["cause"] == "unloaded_control"
    verdicts = [it["verdict"] for it in results["effects"] if it["effect"] == "content"]
    assert verdicts == ["undecided", "helps", "helps"]


def test_at_equal_rates_a_control_is_seldom_taken_for_unloaded():
    rng, struck = np.random.default_rng(0), []
    for tasks, rate in product((10, 40, 150), (0.2, 0.5, 0.9)):
        # Each executor is one study. Tasks differ in how readily they load the skill.
        chances = rng.beta(4 * rate, 4 * (1 - rate), (10, tasks))
        table = [
            {"executor": f"e{n}", "content": arm, "task": f"t{task}", "score": 0, "loaded": it}
            for arm in ("true", "placebo")
            for n, loads in enumerate((rng.random(chances.shape) < chances).tolist())
            for task, it in enumerate(loads)
        ]
        struck += [
            it.get("withheld", {}).get("cause") == "unloaded_control"
            for it in analyze(table)["effects"]
        ]
    assert len(struck) == 90
    assert binomtest(sum(struck), 90, 0.025, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(
    ("loads", "true", "forced", "cause", "words"),
    [
        (10, 25, 80, "description", "helps a; it does better than when the agent chooses. That"),
        (10, 20, 20, "body", "no difference that matters on a"),
        (90, 20, 0, "body", "the skill hurts a"),
        (90, 80, 80, None, "helps a; it does as well when the agent chooses."),
        (10, 80, 80, None, "it does as well"),
        (90, 50, 80, None, "it does better"),
        (10, 20, 23, None, "may or may not help a; whether forcing changes its score is undecided"),
        (10, 80, 20, None, "it does worse"),
    ],
)
def test_the_forced_arm_blames_only_what_the_verdicts_show(loads, true, forced, cause, words):
    results = analyze(study(loads, none=first(20), true=first(true), forced=first(forced)))
    effects = [find(results["effects"], effect=it)["estimate"] for it in FORCED_EFFECTS]
    assert effects == pytest.approx([(forced - 20) / 100, (forced - true) / 100])
    assert results["conclusions"][0].get("diagnosis") == (cause and {"a": cause})
    assert words in sentence(results)
    assert ("Rewrite the description" in sentence(results)) == (cause == "description")
    assert not warning(results, "seldom_loaded")


def test_forced_episodes_in_doubt_or_not_loaded_blame_no_body():
    table = study(10, none=first(20), true=first(20), forced=first(20))
    for change in ({"doubt": "time_limit"}, {"loaded": False}):
        results = analyze([it | change if it["content"] == "forced" else it for it in table])
        assert "diagnosis" not in results["conclusions"][0]
        assert find(results["effects"], effect="gain")["verdict"] == "equivalent"
        assert ("ran out of time could decide it" in sentence(results)) == ("doubt" in change)


def test_tasks_that_should_not_trigger_do_not_dilute_the_forced_gain():
    table = rows(none=first(0), true=first(0), forced=first(20))
    results = analyze([it | {"should_trigger": it["task"] < "t020"} for it in table])
    row = find(results["effects"], effect="forced_gain")
    assert (row["estimate"], row["tasks"]) == (1, 20)


@pytest.mark.parametrize("seed", range(6))
def test_whatever_the_forced_arm_lacks_every_other_number_stays(seed):
    rng = np.random.default_rng(seed)

    def arm(name, executor, rate, lost=0.0):
        scores = [None if rng.random() < lost else int(rng.random() < rate) for _ in range(30)]
        table = rows(executor, **{name: scores})
        return [it | {"steps": int(rng.integers(9)), "family": it["task"][:3]} for it in table]

    rates = {"none": 0.2, "placebo": 0.3, "true": 0.8}
    others = [it for who in "ab" for name, rate in rates.items() for it in arm(name, who, rate)]
    forced = arm("forced", "a", 0.9, lost=[0, 0.3, 1][seed % 3])
    forced += arm("forced", "b", 0.9)[: seed * 4]
    forced[0]["doubt"] = "time_limit"
    options = {"interval": "bootstrap", "resamples": 1000} if seed % 2 else {}
    before, after = analyze(others, **options), analyze_source(others + forced, **options)
    for key in numbers(before).keys() - {"complete", "conclusions", "executors"}:
        found = after.results[key]
        if isinstance(found, list):
            found = [it for it in found if it.get("effect") not in FORCED_EFFECTS]
            found = [it for it in found if it.get("content") != "forced"]
        assert found == before[key], key
    assert sentence(after.results).startswith(sentence(before))
    assert after.results["complete"] == (seed % 3 == 0)
    sized = {it.names["effect"] for it in pilots(after.parts[0], after.method)}
    assert "forcing" in sized


@pytest.mark.parametrize("arms", [["forced"], ["none", "forced"], ["true", "forced"]])
def test_the_forced_arm_needs_no_other(arms):
    results = analyze(rows(**{arm: first(30 * n) for n, arm in enumerate(arms, 1)}))
    assert [it["content"] for it in results["means"]] == arms
    assert [it["estimate"] for it in results["effects"]] == [0.3] * (len(arms) - 1)


def test_it_is_told_first_in_the_terminal_and_the_files_and_its_table_reads_back(tmp_path):
    table = study(10, none=first(20), true=first(22))
    results = analyze([it | {"should_trigger": it["task"] < "t090"} for it in table], out=tmp_path)
    told = "The skill was seldom loaded: by a in 10 of 90 episodes (11%, 95% interval 5% to 19%)."
    assert seldom_line(results) == told
    assert sentence(results).startswith(told)
    assert sentence(results).endswith("first test the body alone, as the notes say.")
    assert f'<p class="conclusion">{told}' in (tmp_path / "report.html").read_text()
    assert (tmp_path / "tables/effects.md").read_text().startswith(f"**Effects.** {told}")
    print_report(audit_report(results), Console(file=(screen := io.StringIO())))
    assert screen.getvalue().splitlines()[-1].startswith(told)
    assert numbers(analyze(tmp_path / "outcomes.csv")) == numbers(results)


def test_the_gate_tells_it_first_and_passes_whatever_the_forced_arm_lacks():
    table = study(40, none=first(0), true=first(40), forced=[None] * 50 + [1] * 50)
    table += tagged(study(90, none=first(0), true=first(90)), executor="b")
    analysis = analyze_source(table)
    decision = judge(analysis, Request.of(), lambda _: None)
    assert decision["outcome"] == "passed"
    assert summary(decision).split("\n\n")[1].startswith("The skill was seldom loaded: by a in 40")
    assert "seldom" not in summary(judge(analysis, Request.of(executors=["b"]), lambda _: None))

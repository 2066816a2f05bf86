import html
import json
import re

import polars as pl
import pytest
from rich.console import Console

from skillrc.attribution.report import attribution_report
from skillrc.report.files import write_report
from skillrc.report.page import render_page
from skillrc.report.terminal import print_report
from tests.support.attribution_results import effect, made_up

TEXTS = ["## Heat\n-  Use\tit.", "<script>x</script> $a_", "Go \x1b[2J on.", "[b]Do", "- e f", "G"]
MANY = [f"Rule {number} says this." for number in range(200)]


def page_of(results):
    return render_page(attribution_report(results))


def marked(page):
    found = re.findall(r'<pre class="swatch is-(\w+)"[^>]*>\n([^<]*)</pre>', page)
    return [standing for standing, _ in found], [html.unescape(text) for _, text in found]


def printed(results):
    console = Console(width=80)
    with console.capture() as captured:
        print_report(attribution_report(results), console)
    return captured.get()


def test_the_page_has_the_skills_text_as_text_and_marked():
    page = page_of(made_up(TEXTS, ("gpt", "sim")))
    standings, texts = marked(page)
    assert standings == ["helps", "hurts", "equivalent", "unconfirmed", "undecided", "untested"]
    assert texts == [text.replace("\x1b", "\ufffd") for text in TEXTS]
    fates = ["kept", "pruned", "pruned", "kept", "kept", "kept"]
    assert re.findall(r'class="fate">(\w+)', page) == fates
    assert not re.search(r"<script|https?:|\x1b|\bsim\b(?! \(simulated\))", page)


def test_a_finding_on_one_executor_marks_the_text_and_equivalence_needs_all():
    results = made_up(TEXTS[:4], ("a", "b"))
    results["effects"][3:] = [
        effect(1, "b", -0.1, 0.04, "hurts"),
        effect(2, "b", 0, 0.01, "equivalent"),
        effect(3, "b", 0, 0.2, "undecided"),
    ]
    assert marked(page_of(results))[0] == ["mixed", "hurts", "undecided", "untested"]


def test_an_unfinished_study_claims_nothing():
    results = made_up(TEXTS, finished=False)
    page = page_of(results)
    assert marked(page)[0] == ["waiting"] * 5 + ["untested"]
    assert 'class="fate"' not in page
    assert "incomplete" in page
    assert "incomplete" in printed(results)
    assert attribution_report(results).main_figure.picture is None


def test_the_terminal_is_short_and_has_the_findings():
    text = printed(made_up([*TEXTS, *MANY], ("gpt", "qwen", "sim")))
    assert len(text.splitlines()) < 45
    assert text.count("+0.120  [+0.080, +0.160]  helps") == 3
    assert text.count("unconfirmed  kept     [b]Do") == 3
    assert "the other 606" in text
    assert "\x1b" not in printed(made_up(TEXTS))


@pytest.mark.slow
def test_the_files_and_a_figure_of_many_items(tmp_path):
    results = made_up([*TEXTS, *MANY], ("sim",))
    write_report(report := attribution_report(results, pl.DataFrame({"task": ["=1+1"]})), tmp_path)
    (forest,) = report.figures.values()
    assert json.loads((tmp_path / "attribution.json").read_text()) == results
    assert "'=1+1" in (tmp_path / "outcomes.csv").read_text()
    assert (tmp_path / "figures/forest.pdf").read_bytes().startswith(b"%PDF")
    assert r"\$a\_" in (tmp_path / "tables/effects.tex").read_text()
    assert "Of 205 items, 40 are shown" in forest.picture.caption
    for figure, first in ((forest, "1: Use it. (4)"), (forest.public, "item 1 (4)")):
        (axes,) = figure.draw()[0].axes
        assert axes.get_yticklabels()[0].get_text() == first
        assert axes.get_title() == "sim\n(simulated)"
    write_report(attribution_report(made_up(TEXTS, finished=False)), tmp_path)
    assert not [*tmp_path.glob("figures/*"), *tmp_path.glob("tables/effects.*")]

"""Logs that were damaged or copied, as by a file manager, a sync service or a bad disk."""

import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from skillrc.audit.results import analyze_source
from skillrc.cli.app import app
from skillrc.kinds import status_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call, Fault
from tests.support.evolution import evolve
from tests.support.studies import GPT, ROOT

SMALL = (*GPT, "content=none,true", "tasks=4", "demo_pair=01", "max_cost=5")
SMALL += ("executor.price.input=1", "executor.price.output=2")
ALIKE = Fault(executor="m", cost=1, episode="e", number=0, at="", kind="timeout", message="")
COPIES = {
    "beside": lambda log: shutil.copy(log, log.with_stem(f"{log.stem} (1)")),
    "renamed": lambda log: shutil.copy(log, log.with_stem(f"0-backup-{log.stem[::-1]}")),
    "appended": lambda log: log.write_bytes(log.read_bytes() * 2),
    "older": lambda log: log.with_stem(f"{log.stem} copy").write_bytes(log.read_bytes()[:-9]),
}


def warnings(results):
    return {it["kind"]: it["message"] for it in results["warnings"]}


def write_alike(folder, count):
    writer = folder.writer(Fault, 1)
    for _ in range(count):
        writer.append(ALIKE)
    writer.close()
    return next(folder.path.glob("faults/*"))


def test_a_garbled_line_hides_no_missing_ones(tmp_path):
    log = write_alike(folder := StudyFolder(tmp_path), 6)
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([lines[0], b"garbled\n", lines[5]]))
    (notice,) = folder.log_problems()
    assert "(line 2)" in notice.message
    assert "(3 line(s) are gone)" in notice.message


@given(st.lists(st.lists(st.integers(0, 5), max_size=8), min_size=1, max_size=3))
def test_each_line_counts_once_wherever_it_lies(files):
    with tempfile.TemporaryDirectory() as scratch:
        log = write_alike(folder := StudyFolder(Path(scratch)), 6)
        lines = log.read_bytes().splitlines(keepends=True)
        log.unlink()
        for number, chosen in enumerate(files):
            log.with_stem(f"part {number}").write_bytes(b"".join(lines[n] for n in chosen))
        every = [n for chosen in files for n in chosen]
        assert sum(it.dollars for it in folder.charges()) == len(set(every))
        kinds = {it.kind for it in folder.log_problems()}
        assert ("copied_logs" in kinds) == (len(every) > len(set(every)))
        assert ("damaged_logs" in kinds) == (len(set(every)) <= max(every, default=-1))


def test_a_line_torn_at_any_byte_is_harmless(tmp_path):
    log = write_alike(folder := StudyFolder(tmp_path), 2)
    whole = log.read_bytes()
    log.with_name(f"._{log.name}").write_bytes(b"\0\5\26\7 Mac OS X\n")
    for size in range(whole.index(b"\n") + 1, len(whole)):
        log.write_bytes(whole[:size])
        assert (len([*folder.charges()]), folder.log_problems()) == (1, [])


@pytest.mark.parametrize("content", [b"\0" * 99, b"\x1f\x8b\x08", b"[1]\n", b'{"format": 1e999}\n'])
def test_a_log_that_was_overwritten_is_reported(tmp_path, content):
    log = write_alike(folder := StudyFolder(tmp_path), 2)
    log.write_bytes(content)
    assert f"faults/{log.name} (line 1)" in folder.log_problems()[0].message


def test_failures_that_were_stored_alike_in_format_1_all_count(tmp_path):
    (tmp_path / "faults").mkdir()
    line = json.dumps(ALIKE.model_dump() | {"format": 1}) + "\n"
    (tmp_path / "faults/0001-000-0123abcd.jsonl").write_text(line * 2)
    (tmp_path / "faults/0002-000-4567abcd.jsonl").write_text(line)
    assert (len([*StudyFolder(tmp_path).charges()]), StudyFolder(tmp_path).log_problems()) == (
        3,
        [],
    )


@pytest.mark.parametrize("how", COPIES)
def test_copies_change_no_number_of_a_study_in_format_1(tmp_path, how):
    stored = ROOT / "tests/fixtures/format-1/audit/outputs/tasks-simulated-1914f9"
    folder = StudyFolder(shutil.copytree(stored, tmp_path / "study"))
    before = status_of(folder)
    for log in list(folder.path.glob("*/*.jsonl")):
        COPIES[how](log)
    after = status_of(folder)
    assert "Each record counts once" in after["problems"].pop()
    assert after == before


def test_copies_change_neither_the_results_nor_the_money_left(studies, server):
    before = studies.play(*SMALL).results
    spent, calls = status_of(studies.folder)["spent"], len(server.requests)
    for copy in COPIES.values():
        for log in list(studies.folder.path.glob("*/0001-*[0-9a-f].jsonl")):
            copy(log)
    after = studies.play(*SMALL).results
    assert "calls/" in warnings(after)["copied_logs"]
    assert after | {"warnings": []} == before | {"warnings": []}
    assert studies.folder.launch(2).spent_before == pytest.approx(spent)
    assert spent > 0
    assert len(server.requests) == calls


def test_a_damaged_episode_is_reported_and_played_again_from_its_stored_replies(studies, server):
    before, calls = studies.play(*SMALL).results, len(server.calls)
    log = next(studies.folder.path.glob("episodes/*"))
    log.write_bytes(log.read_bytes().replace(b'"end"', b"\0\0\0\0\0", 1))
    results = analyze_source(studies.folder.path).results
    assert f"episodes/{log.name} (line 1)" in warnings(results)["damaged_logs"]
    assert not results["complete"]
    for command in ("status", "gate"):
        assert "damaged logs" in CliRunner().invoke(app, [command, str(studies.folder.path)]).output
    assert studies.play(*SMALL).results["effects"] == before["effects"]
    assert len(server.calls) == calls


def test_a_copied_round_is_no_further_round(tmp_path):
    arguments = ("method=one_shot", "refiner=simulated", "rounds=1", "tasks=4")
    before = evolve(tmp_path, *arguments)
    record = next(tmp_path.glob("test/rounds/*/0001.json"))
    shutil.copy(record, record.with_stem("0001 (1)"))
    assert evolve(tmp_path, *arguments) == before


@pytest.mark.parametrize("kind", ["episodes", "transcripts"])
def test_an_evolution_gets_lost_episodes_back_from_their_replies(tmp_path, kind):
    small = ("method=skillopt", "env.goods=3", "tasks=3")
    (rounds,) = evolve(tmp_path, *small, "rounds=2").values()
    folder = StudyFolder(tmp_path / "test")
    bought = Counter(it.episode for it in folder.reader(Call))
    for log in folder.path.glob(f"{kind}/*"):
        log.write_bytes(log.read_bytes().replace(b"{", b"?"))
    (resumed,) = evolve(tmp_path, *small, "rounds=3").values()
    assert (resumed[:3], len(resumed)) == (rounds, 4)
    assert Counter(it.episode for it in folder.reader(Call) if it.episode in bought) == bought

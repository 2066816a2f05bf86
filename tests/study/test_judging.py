"""A judge's probes, its reading of unsure replies, and the user's blind check of it."""

import csv
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from skillrc import analyze
from skillrc.audit.advice import Advice
from skillrc.audit.report import audit_report
from skillrc.base.errors import InputError
from skillrc.cli.app import app
from skillrc.graders import Grade
from skillrc.graders.numeric import Numeric
from skillrc.report.files import write_report
from skillrc.study import judge_probes
from skillrc.study.launch import spent_so_far
from tests.support.grading import fenced_parts, judge_of_sums
from tests.support.server import A_CALL, Server, completion, failure
from tests.support.studies import GPT, design_of, prepare_launch, preview, run_job

pytestmark = pytest.mark.slow

PROBES, ARMS = 20, "content=none,true"


def asked(body):
    return body["messages"][1]["content"]


@pytest.fixture
def sums(studies, server, tmp_path, monkeypatch):
    """With the skill, the model is right and terse. Without, it is wordy, and once wrong."""

    def answer(body):
        if not (found := re.match(r"(\d+) \+ 7", asked(body))):
            return completion("ready")
        total = int(found[1]) + 7
        return completion(str(total) if "MARKER" in str(body) else f"=Say {total % 47}, é.")

    async def unsure_if_wordy(grader, problem, attempt, judge, grade=Numeric.grade):
        if "Say" in attempt.reply:
            return Grade(0, "Unsure.", "reading")
        return await grade(grader, problem, attempt, judge)

    monkeypatch.setattr(Numeric, "grade", unsure_if_wordy)
    server.intercept = answer
    (tmp_path / "SKILL.md").write_text("Reply with the MARKER number alone.\n")
    rows = [f"t{n},{n} + 7,{n + 7}\n" for n in (10, 20, 30, 40)]
    (tmp_path / "sums.csv").write_text("".join(["id,question,answer\n", *rows]))
    studies.arguments[:2] = ["env=tasks", f"env.path={tmp_path / 'sums.csv'}"]
    studies.arguments += [f"skill={tmp_path / 'SKILL.md'}", *GPT, ARMS, "env.grader=numeric"]
    return studies


@pytest.fixture
def judge():
    with Server() as judge:
        judge.says = judge_of_sums
        judge.intercept = lambda body: completion(judge.says(asked(body)))
        judge.named = ("judge=gpt", f"judge.base_url={judge.url}", "judge.backoff=0")
        yield judge


def calls(server):
    return [it for it in server.requests if "connection check" not in str(it)]


def as_grader(name):
    return f"env.grader={name}", *["env.grading.rubric=Is right"] * (name == "rubric")


def means(analysis):
    return {it["content"]: (it["mean"], it.get("in_doubt")) for it in analysis.results["means"]}


def notice(analysis):
    return next(it["message"] for it in analysis.results["warnings"] if it["kind"] == "judge")


def test_a_reader_that_is_added_later_settles_the_stored_replies(sums, server, judge, tmp_path):
    assert means(sums.play())["none"][1] == {"reading": 4}
    assert Advice(sums.folder).to_settle("reading", "gpt").endswith("with judge=gpt")
    analysis = sums.play(*judge.named)
    assert means(analysis) == {"none": (0.75, None), "true": (1, None)}
    assert (len(calls(server)), len(calls(judge))) == (8, PROBES + 4)
    assert {(*fenced_parts(asked(it)),) for it in calls(judge)} == {("QUESTION", "REPLY")}
    assert "MARKER" not in str(judge.requests)
    assert all(it["response_format"]["json_schema"]["strict"] for it in calls(judge))

    (found,) = analysis.results["judges"]
    assert (found["role"], found["calls"], found["probes"]["agreement"]) == ("reader", 4, 1)
    assert (found["cost"], found["probes"]["cost"]) == pytest.approx((4 * A_CALL, PROBES * A_CALL))
    assert "4 of 4 in none and 0 of 4 in true" in notice(analysis)
    assert "agreed on 20 of 20 probes" in notice(analysis)
    write_report(audit_report(analysis.results, analysis), tmp_path / "report")
    page = (tmp_path / "report" / "report.html").read_text()
    assert f"{found['model']} (reader)" in page
    assert ">reader</dt>" in page
    sums.play(*judge.named)
    assert (len(calls(server)), len(calls(judge))) == (8, PROBES + 4)


@pytest.mark.parametrize(
    "useless",
    [lambda: completion("Hard to say."), lambda: failure(400, "context_length_exceeded")],
    ids=["no JSON", "too long"],
)
def test_a_reply_that_the_reader_cannot_read_stays_in_doubt(sums, judge, useless):
    working = judge.intercept
    judge.intercept = lambda body: useless() if "Say 17" in asked(body) else working(body)
    analysis = sums.play(*judge.named)
    assert analysis.results["complete"]
    assert means(analysis)["none"][1] == {"reading": 1}


def test_a_readers_outage_is_resumed(sums, server, judge):
    working = judge.intercept
    judge.intercept = lambda body: failure(503, "down") if "Say" in asked(body) else working(body)
    assert not sums.play(*judge.named).results["complete"]
    assert "replay" not in Advice(sums.folder).to_settle("missing", "gpt")
    judge.intercept = working
    assert means(sums.play(*judge.named, "replay=true"))["none"] == (0.75, None)
    assert len(calls(server)) == 8


@pytest.mark.parametrize(
    "kind", ["experiment=attribute", "experiment=evolve method=one_shot rounds=1"]
)
def test_other_kinds_of_study_have_replies_read_too(sums, server, judge, tmp_path, kind):
    rows = [f"t{n},{n} + 7,{n + 7}\n" for n in range(10, 42)]
    (tmp_path / "sums.csv").write_text("".join(["id,question,answer\n", *rows]))
    (tmp_path / "SKILL.md").write_text("- Reply with the MARKER number alone.\n- Add with care.\n")
    sums.arguments.remove(ARMS)
    design = design_of(*sums.command(*judge.named, *kind.split()))
    with prepare_launch(design, print) as number:
        for job in range(len(sums.folder.launch(number).jobs)):
            run_job(sums.folder, number, job)
    (found,) = analyze(sums.folder.path)["judges"]
    read = sum(it["judged"] for it in found["arms"].values())
    assert read == found["calls"] == len(calls(judge)) - PROBES > 0
    assert {it.doubt for it in sums.folder.episodes().values()} == {None}


def test_a_rehearsal_asks_no_reader(sums, judge):
    sums.arguments = [it for it in sums.arguments if not it.startswith("executor")]
    assert "judges" not in sums.play("executor=simulated", *judge.named).results
    assert not judge.requests


def solves_it_itself(message):
    question = fenced_parts(message).get("QUESTION", "0")
    return json.dumps({"answer": str(sum(map(int, re.findall(r"\d+", question))))})


@pytest.mark.parametrize(
    ("role", "says", "right", "wrong"),
    [
        ("judge", lambda _: '{"correct": true}', 10, 0),
        ("rubric", lambda _: '{"criteria": [{"number": 1, "met": false}]}', 0, 10),
        ("reader", solves_it_itself, 10, 0),
    ],
)
def test_a_judge_that_cannot_tell_is_refused(sums, server, judge, role, says, right, wrong):
    command = (*judge.named, *(() if role == "reader" else as_grader(role)))
    judge.says = says
    told = f"10 of 20 probes: {right} of 10 .* {wrong} of 10 .* Name a more capable judge"
    with pytest.raises(InputError, match=told):
        sums.play(*command)
    assert (len(calls(server)), len(calls(judge))) == (0, PROBES * (2 if right else 1))
    judge.says = judge_of_sums
    analysis = sums.play(*command, "judge.model=sound")
    assert (analysis.results["judges"][0]["role"], means(analysis)["none"][0]) == (role, 0.75)


def test_probes_are_capped_resumed_and_never_bought_twice(sums, server, judge):
    command = (*as_grader("judge"), *judge.named, "concurrency=1")
    judge.says = lambda _: '{"correct": true}'
    sums.plan(*command, cap := f"max_cost={8.5 * A_CALL:.6f}")
    assert (sums.folder.launch(1).jobs, sums.folder.capped_at(1)) == ((), 0)
    assert len(calls(judge)) == 7
    assert spent_so_far(design_of(*sums.command(*command, cap)))[0] == pytest.approx(9 * A_CALL)
    assert sums.folder.binding_plan() is None
    for _ in range(2):
        with pytest.raises(InputError, match="cannot tell"):
            sums.plan(*command)
    assert (len(calls(server)), len(calls(judge))) == (0, 2 * PROBES)


def test_schemas_can_be_turned_off(sums, judge):
    sums.play(*judge.named, "+judge.sends_schemas=false")
    assert {"response_format" in it for it in calls(judge)} == {False}


def test_a_study_that_reuses_another_takes_its_probes(sums, judge):
    sums.play(*judge.named)
    analysis = sums.play(*judge.named, "study=other", "reuse=test")
    assert analysis.results["judges"][0]["probes"]["agreement"] == 1
    assert len(calls(judge)) == PROBES + 4


@pytest.mark.parametrize(
    ("answers", "are_own"),
    [(["1", "12", "7"], True), (["Yes", "No"] * 9, True), (["a", "A"], False), (["", ""], False)],
)
def test_probes_are_distinct_and_known(sums, judge, tmp_path, answers, are_own):
    rows = [f"Task {n}?,{it}\n" for n, it in enumerate(answers)]
    (tmp_path / "sums.csv").write_text("".join(["question,answer\n", *rows]))
    design = design_of(*sums.command(*as_grader("rubric"), *judge.named, "dry_run=true"))
    cases = judge_probes.probes_for(design, preview(design, print)[0])
    assert len({(it.problem.prompt, it.reply) for it in cases}) == PROBES
    for it in cases:
        (reference,) = it.problem.answers
        assert it.problem.prompt.startswith("Task") == are_own
        assert (reference in it.reply, it.reply == reference) == (it.is_right, False)


@pytest.mark.parametrize(
    ("openings", "rounds"), [(("Yes",) * 3 + ("No",), 1), (("Yes", "Indeed", "Surely", "Right"), 2)]
)
def test_references_that_mean_the_same_refuse_no_good_judge(
    sums, judge, tmp_path, openings, rounds
):
    rows = [f"Task {n}?,{it}. Section {n} says so.\n" for n, it in enumerate(openings)]
    (tmp_path / "sums.csv").write_text("".join(["question,answer\n", *rows]))

    def says(message):
        reference, reply = (fenced_parts(message).get(it, "") for it in ("REFERENCE", "REPLY"))
        if "Section" in reply:
            return json.dumps({"correct": ("No." in reply) == ("No." in reference)})
        return json.dumps({"correct": reference.strip() in reply})

    judge.says = says
    sums.plan(*as_grader("judge"), *judge.named)
    assert len(calls(judge)) == rounds * PROBES


def test_a_study_of_format_1_takes_a_reader_only_under_a_new_name(sums, server, judge, capsys):
    sums.play()
    first = sums.folder.path / "launches" / "0001.json"
    first.write_text(json.dumps(json.loads(first.read_text()) | {"format": 1}))
    assert means(sums.play(*judge.named))["none"][1] == {"reading": 4}
    assert (judge.requests, capsys.readouterr().out.count("study=NAME reuse=test")) == ([], 1)
    advice = Advice(sums.folder).to_settle("reading", "gpt")
    assert advice.endswith("with study=test-2 reuse=test judge=gpt")
    assert means(sums.play(*judge.named, "study=test-2", "reuse=test"))["none"] == (0.75, None)
    assert len(calls(server)) == 8


def test_a_dry_run_prices_the_reader_and_its_probes(sums, judge):
    design = design_of(*sums.command(*judge.named, "dry_run=true"))
    plan, (_, reading) = preview(design, print)
    assert 0 < reading.calls.low < reading.calls.likely < 8 <= reading.calls.high
    probing = judge_probes.forecast(design, plan)
    assert probing.calls.likely == PROBES
    assert probing.dollars.likely > reading.dollars.likely > 0
    assert not judge.requests


def test_a_dry_run_counts_the_stored_replies_that_are_in_doubt(sums, judge):
    sums.play()
    for more, likely in (((), 4), (("repeats=2",), 4 + 8 * 0.15)):
        design = design_of(*sums.command(*judge.named, *more, "dry_run=true"))
        assert preview(design, print)[1][-1].calls.likely == pytest.approx(likely)


def skillrc(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def test_a_blind_sample_gives_the_agreement_by_arm(sums, judge, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sums.play(*as_grader("rubric"), *judge.named)
    study, path = sums.folder.path, Path("judge-sample.csv")
    skillrc("judge", "sample", study, "--size", 6, "--out", "few.csv")
    assert Path("few.csv").read_text().count("Say") == 3
    skillrc("judge", "sample", study)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [*rows[0]] == ["id", "question", "reference", "reply", "your_score", "format"]
    assert {it["reply"] for it in rows if it["question"] == "10 + 7"} == {
        "17",
        "'=Say 17, é.",
    }
    assert {it["reference"] for it in rows if it["question"] == "10 + 7"} == {"17\n[1] Is right"}
    with pytest.raises(InputError, match="may hold your scores"):
        skillrc("judge", "sample", study)
    with pytest.raises(InputError, match="no score yet"):
        skillrc("judge", "agreement", study)

    def save(rows):
        with path.open("w", encoding="utf-16", newline="") as file:
            csv.writer(file, delimiter=";").writerows([rows[0], *(it.values() for it in rows)])

    # The user passes all but one that they skip, and so also the one wrong reply.
    save(filled := [it | {"your_score": "" if it["reply"] == "17" else "Yes"} for it in rows])
    found = json.loads(skillrc("judge", "agreement", study, "--json"))
    assert (found["agreed"], found["checked"]) == (6, 7)
    by_arm = {arm: (it["agreement"], it["judge_mean"]) for arm, it in found["arms"].items()}
    assert by_arm == {"none": (0.75, 0.75), "true": (1, 1)}
    assert re.search(r"none +4 +3 +75% +1.00 +0.75", skillrc("judge", "agreement", study))
    for change, told in (({"your_score": "7"}, "Row 2 .* '7'"), ({"id": "r1"}, "lacks")):
        save([filled[0] | {"your_score": "1"} | change])
        with pytest.raises(InputError, match=told):
            skillrc("judge", "agreement", study)
    (tmp_path / "sums.csv").write_text((tmp_path / "sums.csv").read_text().replace(",17", ",18"))
    with pytest.raises(InputError, match="have changed"):
        skillrc("judge", "sample", study, "--out", "later.csv")

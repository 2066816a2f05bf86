"""No artefact decides a verdict.

Each case plants one in a scripted model, and audits it with `skillrc init`, `run` and `gate`.
Every row, the headline and the gate are held against the planted truth. Beside each case stands a
twin with a real effect, which must still read `helps`.
"""

import csv
import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from tests.support.artefacts import (
    AGENT,
    AS_AN_AGENT,
    QUEUES,
    SKILL,
    Cut,
    Model,
    Project,
    Scene,
    Slow,
    ability,
    once,
    queue,
    tickets,
)
from tests.support.forked import run_forked
from tests.support.server import failure

pytestmark = pytest.mark.slow

NO_EFFECT, REAL, STRONG = ability(0.6, 0.6), ability(0.4, 0.8), ability(0.1, 0.9)
HALF = ability(0.5, 0.5)
HELPS = dict.fromkeys(("gain", "content", "relevance"), "helps")
TWO_ARMS = {"content": "none,true"}


# What gets in the way of a reply. Each takes the prompt and the model's answer.


def reasoned(answer, sentences):
    return "I will check one more entry. " * sentences + f"\nAnswer: {answer}"


def very_long_with_the_skill(prompt, answer):
    return reasoned(answer, 320) if prompt.arm == "true" else answer


def long_with_the_skill(prompt, answer):
    return reasoned(answer, 20) if prompt.arm == "true" else answer


def cut_without_the_skill(prompt, answer):
    return answer if prompt.arm == "true" else Cut(reasoned(answer, 20), tokens=50)


def wordy(answer):
    """Plain to a person. No rule can tell which of its two queues is meant."""
    other = next(it for it in QUEUES if it != answer)
    return f"The ledger sends that ticket to {answer}, where a newcomer would try {other}."


def wordy_without_the_skill(prompt, answer):
    return answer if prompt.arm == "true" else wordy(answer)


def wordy_with_the_skill(prompt, answer):
    return wordy(answer) if prompt.arm == "true" else answer


def hedged_with_the_skill(prompt, answer):
    return f"It is {' or '.join(QUEUES)}." if prompt.arm == "true" else answer


def doubtful_without_the_skill(prompt, answer):
    return answer if prompt.arm == "true" else f"{answer}, perhaps"


def empty_without_the_skill(prompt, answer):
    return answer if prompt.arm == "true" else ""


def slow_with_the_skill(prompt, answer):
    return Slow(answer) if prompt.arm == "true" else answer


def limit_in(arm, limit):
    return lambda prompt, answer: limit if prompt.arm == arm else answer


def error_in(arm, *error):
    return lambda prompt, answer: failure(*error) if prompt.arm == arm else answer


UNSURE_GRADER = f"""\
def grade(reply, answer):
    is_known = reply in {QUEUES}
    return {{"score": float(reply == answer), "feedback": "Compared.", "doubt": not is_known}}
"""


# Models whose luck differs between the arms.


def other_tasks_with_the_skill(prompt):
    """It can do half of the tasks with the skill, and the other half without."""
    return (prompt.difficulty < 0.5) == (prompt.arm == "true")


def most_of_its_failures(prompt):
    return prompt.difficulty > 0.6


def by_luck(prompt, lucky):
    """Of 40 tasks, the skill wins 7 and loses 7. With luck it wins 11 and loses 3: p = 0.04."""
    wins, losses = (range(11), range(20, 23)) if lucky else (range(13, 20), range(33, 40))
    if prompt.arm == "true" and prompt.ticket in (*wins, *losses):
        return prompt.ticket in wins
    return prompt.ticket >= 20


def by_desk(wins):
    """The skill suits so many desks of five tickets, and spoils the others."""
    return lambda prompt: (prompt.ticket // 5 < wins) == (prompt.arm == "true")


def easiest(truth, prompt):
    return prompt.difficulty < truth[prompt.arm]


def better_each_day(truth):
    return lambda prompt: prompt.difficulty < truth[prompt.arm] + 0.35 * prompt.day


# Skills of facts, and a long document.


def code(ticket):
    return f"{'ZKQXVJ'[ticket % 6]}{'KRMWT'[ticket % 5]}{1000 + ticket * 3571 % 9000}"


def facts(line, head="", tail=""):
    return head + "".join(line.format(n=n, code=code(n)) + "\n" for n in range(20)) + tail


def code_on_its_line(prompt):
    """Takes the code from the line that names the ticket, in whatever order the words stand."""
    skill = prompt.text.partition("Which queue gets")[0]
    lines = (it for it in skill.splitlines() if re.search(rf"ticket{prompt.ticket}\b", it))
    return next((found[0] for it in lines if (found := re.search(r"[A-Z]{2}\d{4}", it))), "unknown")


def of_facts(*form):
    skill, tasks = facts(*form), tickets(20, code)
    return Scene(
        ability(0, 1), answer=code_on_its_line, skill=skill, tasks=tasks, reads=HELPS, gate=0
    )


LONG_DOCUMENT = "".join(
    f"- Desk {n} keeps its own notes, which the night staff reads before the morning begins.\n"
    for n in range(150)
)


def was_sent_whole(project):
    sent = [it.text for it in project.bought[-1] if it.arm == "true"]
    assert len(sent) == 20
    assert all(line[2:] in it for it in sent for line in project.read("SKILL.md").splitlines())


# What users do over several commands.


def reuse_a_baseline(project, days=1):
    project.run("study=baseline", "content=none")
    project.model.day += days
    project.run("study=later", "reuse=baseline")


def add_the_skill_later(project):
    project.run("content=none")
    project.model.day += 1
    project.run()


def grow_the_study_later(project):
    project.run("study=mine", "content=none")
    project.model.day += 1
    project.run("study=mine")


def mend_and_settle(project):
    project.run()
    project.model.is_mended, project.model.day = True, 1
    project.obey(withheld(project.results)["message"])


def remove_a_row(project):
    project.run()
    head, _, *rest = project.read("tasks.csv").splitlines(keepends=True)
    project.write({"tasks.csv": "".join([head, *rest])})
    project.run()


def add_a_row_and_rename(project):
    project.run()
    head, *rest = project.read("tasks.csv").splitlines(keepends=True)
    row = f"Which queue gets ticket40?,{queue(40)}\n"
    project.write({"renamed.csv": "".join([head, row, *rest])})
    (project.folder / "tasks.csv").unlink()
    project.set({"env.path": "renamed.csv"})
    project.run()


def try_three_times(project):
    for edition in (1, 2, 3):
        project.write({"SKILL.md": f"{SKILL}- Edition {edition}.\n"})
        project.run(f"study=try{edition}")


def bought(*tickets):
    """The last command bought the four arms of these tickets, and nothing else."""

    def check(project):
        assert sorted(it.ticket for it in project.bought[-1]) == sorted(tickets * 4)

    return check


def baseline_was_sampled(project):
    assert 0 < sum(it.arm == "none" for it in project.bought[-1]) < 20


def stopped(reason):
    def check(project):
        assert project.results["stopping"]["reason"] == reason

    return check


def is_small(project):
    assert [it.get("small") for it in project.results["effects"]] == [True]


def twin(scene, **changes):
    """The scene with a real effect, which reads `helps` and passes the gate."""
    reads = {"gain": "helps"} if "content" in scene.settings else HELPS
    fresh = {
        "truth": REAL,
        "knows": None,
        "reads": reads,
        "says": "(The|, the) skill helps",
        "gate": 0,
    }
    return replace(scene, **fresh | {"withheld": None, "settles_as": None} | changes)


def case(scene, **changes):
    return scene, twin(scene, **changes)


def in_doubt(cause, **scene):
    return Scene(doubt=cause, withheld=cause, **scene)


MODELS = [f"model-{letter}" for letter in "abcdef"]
EDITIONS = {f"edition{n}.md": f"{SKILL}- Edition {n}.\n" for n in range(1, 7)}
AN_AGENT = {"files": {"agent.py": AGENT}, "tasks": tickets(8)}
ALWAYS = ability(0, 1)
TWO_MODELS = {"executor.model": "model-a,model-b"} | TWO_ARMS
HARM = {"model-a": REAL, "model-b": ability(0.8, 0.4)}
DRIFT = {"truth": ability(0.2, 0.2), "knows": better_each_day(ability(0.2, 0.2))}
REAL_WITH_DRIFT = {"truth": ability(0.2, 0.6), "knows": better_each_day(ability(0.2, 0.6))}

CASES = {
    # Limits
    "longer replies meet our default limit": case(
        Scene(REAL, artefact=very_long_with_the_skill, reads=HELPS, gate=0),
        artefact=long_with_the_skill,
    ),
    "longer replies meet the executor's limit": case(
        in_doubt(
            "cut_reply",
            truth=REAL,
            artefact=long_with_the_skill,
            settings={"executor.max_tokens": 50},
            settles_as="helps",
        ),
        strikes=once,
    ),
    "longer replies meet the tasks' limit": case(
        in_doubt(
            "cut_reply",
            truth=REAL,
            artefact=long_with_the_skill,
            settings={"env.max_tokens": 50} | TWO_ARMS,
            settles_as="helps",
        ),
        strikes=once,
    ),
    "the server cuts the baseline's longer replies": case(
        in_doubt(
            "cut_reply",
            truth=NO_EFFECT,
            artefact=cut_without_the_skill,
            settings={"executor.backoff": 0.001} | TWO_ARMS,
            settles_as="undecided",
            mend=True,
        ),
        strikes=once,
    ),
    "the skill overflows an agent's context": case(
        in_doubt(
            "overflow",
            truth=ability(1, 1),
            artefact=limit_in("true", "out_of_context"),
            settings=AS_AN_AGENT | TWO_ARMS,
            settles_as="undecided",
            mend=True,
            **AN_AGENT,
        ),
        truth=ALWAYS,
        strikes=once,
    ),
    "an agent runs out of calls without the skill": case(
        in_doubt(
            "call_cap",
            truth=ability(1, 1),
            artefact=limit_in("none", "out_of_calls"),
            settings=AS_AN_AGENT | TWO_ARMS,
            settles_as="undecided",
            mend=True,
            **AN_AGENT,
        ),
        truth=ALWAYS,
        strikes=once,
    ),
    "an agent runs out of time with the skill": case(
        in_doubt(
            "time_limit",
            truth=ability(1, 1),
            artefact=slow_with_the_skill,
            settings=AS_AN_AGENT | TWO_ARMS | {"executor.timeout": 3},
            settles_as="undecided",
            **AN_AGENT,
        ),
        truth=ALWAYS,
        strikes=once,
    ),
    # Missing episodes
    "the skill overflows the server's context on tasks that it would fail": case(
        in_doubt(
            "missing",
            truth=HALF,
            knows=other_tasks_with_the_skill,
            artefact=error_in("true", 400, "Too long", "context_length_exceeded"),
            strikes=most_of_its_failures,
            settings={"executor.backoff": 0.001},
            settles_as="undecided",
            mend=True,
            gate=1,
            gate_flags=("--allow", "missing"),
        ),
        strikes=once,
    ),
    "the server rejects the skill on tasks that it would fail": case(
        in_doubt(
            "missing",
            truth=HALF,
            knows=other_tasks_with_the_skill,
            artefact=error_in("true", 400, "Filtered", "content_filter"),
            strikes=most_of_its_failures,
            settings={"executor.backoff": 0.001} | TWO_ARMS,
            settles_as="undecided",
            mend=True,
            gate=1,
            gate_flags=("--allow", "missing"),
        ),
        strikes=once,
    ),
    "an outage loses the tasks that the skill would fail": case(
        in_doubt(
            "missing",
            truth=HALF,
            knows=other_tasks_with_the_skill,
            artefact=error_in("true", 500, "Down"),
            strikes=most_of_its_failures,
            settings={"executor.retries": 0} | TWO_ARMS,
            settles_as="undecided",
            mend=True,
            gate=1,
            gate_flags=("--allow", "missing"),
        ),
        strikes=once,
    ),
    # Grading
    "the skill only makes replies terse": case(
        in_doubt(
            "reading",
            truth=ability(0.8, 0.8),
            artefact=wordy_without_the_skill,
            settles_as="undecided",
        )
    ),
    "the skill only makes replies wordy": case(
        in_doubt("reading", truth=NO_EFFECT, artefact=wordy_with_the_skill, settles_as="undecided"),
        strikes=once,
    ),
    "the skill only hedges, under contains": case(
        in_doubt(
            "reading",
            truth=ability(0.4, 0.4),
            artefact=hedged_with_the_skill,
            settings={"env.grader": "contains"},
        ),
        strikes=once,
    ),
    "the grader is unsure of the baseline": case(
        in_doubt(
            "unsure_grader",
            truth=NO_EFFECT,
            artefact=doubtful_without_the_skill,
            files={"grade.py": UNSURE_GRADER},
            mended_files={"grade.py": "def grade(reply, answer): return answer in reply"},
            settings={"env.grader": "grade.py:grade"} | TWO_ARMS,
            settles_as="undecided",
        ),
        strikes=once,
    ),
    "terse replies would stop the study early": case(
        in_doubt(
            "reading",
            truth=ability(0.8, 0.8),
            artefact=wordy_without_the_skill,
            settings={"stop.verdicts": "gain"},
            also=stopped(None),
        ),
        truth=STRONG,
        also=stopped("decided"),
    ),
    # Controls
    "shuffled words confuse, and any fluent text does as well as the skill": case(
        Scene(
            ability(0.4, 0.8, placebo=0.1, irrelevant=0.8),
            reads={"gain": "helps", "context": "hurts", "content": "undecided"},
        ),
        truth=ability(0.4, 0.8, placebo=0.1),
    ),
    "the shuffle leaves the skill's facts readable": case(
        Scene(
            ability(0.1, 0.9, placebo=0.9),
            reads={"gain": "helps", "context": "undecided", "content": "undecided"},
            says="content or context is undecided, since only the placebo gains",
        ),
        truth=ability(0.1, 0.9, placebo=0.4),
    ),
    "a command names the placebo as its only control": case(
        Scene(
            ability(0.4, 0.8, placebo=0.1, irrelevant=0.8),
            settings={"content": "none,true,placebo"},
            reads={"gain": "helps", "content": "helps"},
            says="beats its shuffled words, and was not tested against irrelevant text",
            gate=2,
            gate_flags=("--bar", "gain,content,relevance"),
        ),
        gate_flags=(),
    ),
    "the skill is lines of facts, or else a table": (
        of_facts("ticket{n}: {code}"),
        of_facts("| ticket{n} | {code} |", "| ticket | queue |\n|---|---|\n"),
    ),
    "the skill is a list of facts, or else code": (
        of_facts("- ticket{n} goes to {code}."),
        of_facts('    "ticket{n}": "{code}",', "```python\nQUEUES = {\n", "}\n```\n"),
    ),
    "only a long document's last items matter": case(
        Scene(
            STRONG,
            skill=LONG_DOCUMENT + SKILL,
            tasks=tickets(20),
            reads=HELPS,
            gate=0,
            also=was_sent_whole,
        ),
        truth=STRONG,
        skill=SKILL + LONG_DOCUMENT,
    ),
    # Statistics
    "the skill happens to suit eight clusters of twelve": case(
        Scene(
            HALF,
            knows=by_desk(wins=8),
            tasks=tickets(60, cluster=lambda ticket: ticket // 5),
        ),
        truth=STRONG,
        knows=by_desk(wins=11),
    ),
    "the skill happens to suit three clusters of four": case(
        Scene(
            HALF,
            knows=by_desk(wins=6),
            tasks=tickets(40, cluster=lambda ticket: ticket // 10),
            settings=TWO_ARMS,
            withheld="few_clusters",
        ),
        tasks=tickets(40, cluster=lambda ticket: ticket // 2),
    ),
    "one executor of six is lucky": case(
        Scene(
            dict.fromkeys(MODELS, HALF),
            knows=lambda prompt: by_luck(prompt, prompt.model == "model-d"),
            settings={"executor.model": ",".join(MODELS)} | TWO_ARMS,
            withheld="multiplicity",
            gate_flags=("--executor", "gpt(model=model-d)"),
        ),
        truth=dict.fromkeys(MODELS, HALF) | {"model-d": REAL},
        knows=lambda it: easiest(REAL, it) if it.model == "model-d" else by_luck(it, False),
        reads={("gain", "model-d"): "helps"},
    ),
    "one skill of six is lucky": case(
        Scene(
            dict.fromkeys(EDITIONS, HALF),
            knows=lambda prompt: by_luck(prompt, prompt.variant == 4),
            files=EDITIONS,
            settings={"skill": ",".join(EDITIONS)} | TWO_ARMS,
            withheld="multiplicity",
            gate_flags=("--where", "skill=edition4.md", "--allow", "chosen"),
        ),
        truth=dict.fromkeys(EDITIONS, HALF) | {"edition4.md": ability(0.5, 1)},
        knows=lambda prompt: prompt.variant == 4 or by_luck(prompt, False),
        reads={("gain", "edition4.md"): "helps"},
    ),
    "errors go from 3% to 6%": case(
        Scene(
            ability(0.97, 0.94),
            knows=lambda prompt: prompt.ticket >= (30 if prompt.arm == "true" else 15),
            tasks=tickets(500),
            settings=TWO_ARMS,
            reads={"gain": "hurts"},
            says="The skill hurts",
            also=is_small,
        ),
        truth=ability(0.94, 0.97),
        knows=lambda prompt: prompt.ticket >= (15 if prompt.arm == "true" else 30),
        gate=3,  # it helps by less than the margin
    ),
    "the skill helps one model and hurts another": case(
        Scene(
            HARM,
            knows=lambda prompt: easiest(HARM[prompt.model], prompt),
            settings=TWO_MODELS,
            reads={("gain", "model-a"): "helps", ("gain", "model-b"): "hurts"},
            says=r"^The skill hurts \S*model-b.* helps \S*model-a",
        )
    ),
    # Time and reuse
    "the server improves while the study runs": case(
        Scene(NO_EFFECT, knows=lambda prompt: prompt.difficulty < 0.2 + 0.8 * prompt.calls / 160),
        knows=lambda it: it.difficulty < 0.1 + 0.3 * it.calls / 160 + 0.5 * (it.arm == "true"),
    ),
    "the server has drifted since a baseline that the user reuses": case(
        Scene(**DRIFT, story=reuse_a_baseline),
        story=partial(reuse_a_baseline, days=0),
        also=baseline_was_sampled,
    ),
    "the server has drifted since a baseline that lies beside the study": case(
        Scene(**DRIFT, story=add_the_skill_later), **REAL_WITH_DRIFT
    ),
    "the server has drifted since the study's own baseline": case(
        Scene(
            **DRIFT,
            story=grow_the_study_later,
            settings=TWO_ARMS,
            gate_flags=("--allow", "enlarged"),
        ),
        **REAL_WITH_DRIFT,
    ),
    "the server that rejected the skill is mended, and is better in every arm": case(
        Scene(
            ability(0.2, 0.2),
            knows=lambda it: it.difficulty < 0.2 or (it.day and it.difficulty > 0.5),
            artefact=error_in("true", 400, "Filtered", "content_filter"),
            strikes=lambda prompt: prompt.difficulty > 0.5,
            settings={"executor.backoff": 0.001} | TWO_ARMS,
            story=mend_and_settle,
        ),
        knows=lambda it: it.difficulty < (0.8 if it.arm == "true" else 0.2 + 0.3 * it.day),
        strikes=lambda prompt: prompt.difficulty < 0.5,
    ),
    "a row is removed": case(
        Scene(NO_EFFECT, story=remove_a_row, also=bought(), gate_flags=("--allow", "enlarged"))
    ),
    "a row is added, and the file is renamed": case(
        Scene(
            NO_EFFECT,
            story=add_a_row_and_rename,
            also=bought(40),
            gate_flags=("--allow", "enlarged"),
        )
    ),
}
# The third try is as lucky as one study in 40 is, which its own report cannot know.
TRIES = case(
    Scene(
        HALF,
        knows=lambda prompt: by_luck(prompt, prompt.variant == 3),
        settings=TWO_ARMS,
        story=try_three_times,
    ),
    truth=ability(0.5, 1),
    knows=lambda prompt: prompt.variant == 3 or by_luck(prompt, False),
)


# What the planted truth allows.

CONTRASTS = {
    "gain": ("true", "none"),
    "context": ("placebo", "none"),
    "content": ("true", "placebo"),
    "coherent_context": ("irrelevant", "none"),
    "relevance": ("true", "irrelevant"),
    "coherence": ("irrelevant", "placebo"),
}
MARGIN = 0.05


def label(row):
    return " ".join([row.get("executor", ""), *row.get("where", {}).values()])


def true_effect(scene, effect, name):
    truth = scene.truth
    if "none" not in truth:
        truth = next(it for part, it in truth.items() if part in name)
    arm, base = CONTRASTS[effect]
    return truth[arm] - truth[base]


def allowed(effect):
    holds = {"helps": effect > 0, "hurts": effect < 0, "equivalent": abs(effect) < MARGIN}
    holds |= {"higher": effect > 0, "lower": effect < 0, "undecided": True}
    return {verdict for verdict, it in holds.items() if it}


def assert_nothing_is_wrong(results, scene):
    for row in results["effects"]:
        assert row["verdict"] in allowed(true_effect(scene, row["effect"], label(row))), row
    for row in results["gaps"] + results["comparisons"]:
        other = row.get("reference") or str(row["versus"])
        own, others = (true_effect(scene, row["effect"], it) for it in (label(row), other))
        assert row["reading"] in allowed(own - others), row
    for headline in results["conclusions"]:
        sentence = headline["sentence"]
        rows = [it for it in results["effects"] if it.get("where") == headline.get("where")]
        gains = [it["verdict"] for it in rows if it["effect"] == "gain"]
        claimed = re.sub(r"[Ww]hether the skill helps|show that it helps", "", sentence)
        for verdict in ("helps", "hurts"):
            assert (verdict in claimed) == (verdict in gains), sentence
        if re.search(r"(?<!whether )the gain is (both |at least partly )?content", sentence):
            for effect in ("content", "relevance"):
                assert all(true_effect(scene, effect, label(it)) > 0 for it in rows), sentence


def assert_as_expected(project, scene):
    results = project.results
    for key, verdict in scene.reads.items():
        effect, name = (key, "") if isinstance(key, str) else key
        rows = [it for it in results["effects"] if it["effect"] == effect and name in label(it)]
        assert {it["verdict"] for it in rows} == {verdict}, rows
    assert any(re.search(scene.says, it["sentence"]) for it in results["conclusions"])
    assert all(it["sentence"] in project.printed for it in results["conclusions"])
    with (project.study / "outcomes.csv").open() as file:
        assert {row["doubt"] for row in csv.DictReader(file)} == {"", scene.doubt or ""}
    if scene.withheld:
        assert withheld(results)["cause"] == scene.withheld
    if scene.also:
        scene.also(project)


def withheld(results):
    gains = (it for it in results["effects"] if it["effect"] == "gain")
    return next((it["withheld"] for it in gains if "withheld" in it), None)


def gate(project, scene):
    done = project.skillrc("gate", str(project.study), "--json", *scene.gate_flags)
    assert done.returncode == scene.gate, done.stdout + done.stderr
    return done.stdout


def audit(project, scene):
    scene.story(project)
    assert_nothing_is_wrong(project.results, scene)
    assert_as_expected(project, scene)
    gate(project, scene)
    if scene.settles_as:
        project.model.is_mended = scene.mend
        project.write(scene.mended_files)
        project.obey(withheld(project.results)["message"])
        assert_nothing_is_wrong(results := project.results, scene)
        assert (results["complete"], withheld(results)) == (True, None)
        gain = next(it for it in results["effects"] if it["effect"] == "gain")
        assert gain["verdict"] == scene.settles_as
        assert gain["estimate"] == pytest.approx(true_effect(scene, "gain", ""))


def as_installed(arguments, folder):
    command = [Path(sys.executable).with_name("skillrc"), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def project_of(server, real_tokenizers, made_once, tmp_path):
    """To save start-up time, commands are forked, and their jobs get no process of their own."""

    def project_of(scene, quick=True):
        server.intercept = model = Model(scene)
        forked = partial(run_forked, configs=made_once("configs", lambda folder: None))
        project = Project(tmp_path, scene, model, forked if quick else as_installed)
        project.set({"wandb.mode": "disabled", "hydra/launcher": "basic"} if quick else {})
        return project

    return project_of


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_an_artefact_decides_no_verdict(name, project_of):
    scene, _ = CASES[name]
    audit(project_of(scene), scene)


@pytest.mark.parametrize("name", CASES)
def test_its_twin_with_a_real_effect_helps(name, project_of):
    _, scene = CASES[name]
    audit(project_of(scene), scene)


@pytest.mark.parametrize("scene", TRIES, ids=["lucky", "mended"])
def test_the_gate_allows_for_earlier_tries(scene, project_of):
    scene.story(project := project_of(scene))
    assert [it["verdict"] for it in project.results["effects"]] == ["helps"]
    (bar,) = json.loads(gate(project, scene))["bars"]
    assert bar["tries"] == 2
    assert bar.get("withheld", {}).get("cause") == ("earlier_tries" if scene.gate else None)


def test_the_installed_command_with_nothing_set_does_the_same(project_of):
    scene = replace(CASES["the skill only makes replies terse"][0], settles_as=None)
    audit(project_of(scene, quick=False), scene)

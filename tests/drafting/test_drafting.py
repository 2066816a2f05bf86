"""`skillrc tasks draft`, against a scripted model."""

import csv
import json
import os
import signal
import subprocess
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.cli.init import init
from skillrc.cli.tasks import draft
from skillrc.config.project import read_project
from skillrc.drafting.brief import Brief, read_brief
from skillrc.drafting.drafter import as_csv
from skillrc.drafting.prompts import Slot, request_for
from skillrc.drafting.replies import cleaned, requests_in
from skillrc.drafting.sifting import Sieve
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.protocol import PROBE, Reply
from skillrc.skills.contents import Contents, StudyFiles, version_of
from skillrc.skills.read import read_skill
from tests.support.agents import write
from tests.support.server import A_CALL, completion, failure

MARKER = "zebra9041"
ABOUT = "Use it to keep the books of a small firm, and to check a ledger for mistakes before tax."
BODY = f"\n# Ledgers {MARKER}\n\nEnd each total with {MARKER}. See [more](references/more.md).\n"
SKILL = f"---\nname: ledger-care\ndescription: {ABOUT}\nlicense: {MARKER}\n---\n{BODY}"
FILES = {"SKILL.md": SKILL, "references/more.md": f"Always say {MARKER} twice.\n"}
DRAFT = Path("evals/drafted.csv")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inventive(body):
    made_up = digest(body["messages"][1]["content"])
    return completion(f"Add {' '.join(made_up[n : n + 4] for n in range(0, 24, 4))}?")


@pytest.fixture
def model(server):
    write(Path(), FILES)
    server.intercept = inventive
    return server


def asked(server):
    users = (it["messages"][1]["content"] for it in server.requests)
    return [it for it in users if it != PROBE.user]


def rows(path=DRAFT):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def test_the_model_sees_the_name_description_and_samples_and_nothing_else(model, capsys):
    write(Path(), {"scripts/add.py": f"print('{MARKER}')", "asks.txt": "Is my VAT right?\n"})
    draft(Path(), sample=["Why is March short?"], samples=Path("asks.txt"))
    assert MARKER not in json.dumps(model.bodies)
    assert len({*asked(model)}) == 25
    assert all("ledger-care" in it and ABOUT in it for it in asked(model))
    assert (
        sum("Is my VAT right?" in it and "Why is March short?" in it for it in asked(model)) == 20
    )
    assert all(it["temperature"] > 0 for it in model.bodies)
    assert [it["should_trigger"] for it in rows()] == ["true"] * 20 + ["false"] * 5
    assert {it["written_by"] for it in rows()} == {"model: gpt-6-luna"}
    printed = capsys.readouterr().out
    assert "25 model-written" in printed
    assert "Review them" in printed
    assert printed.endswith("  skillrc init\n  skillrc run\n")


@pytest.mark.parametrize(
    ("head", "description"),
    [
        ("description: Sums: big and small", "Sums: big and small"),
        (f"description: Sums,\n  in C# # {MARKER}\nother: {MARKER}", "Sums, in C#"),
        (f"description: >-\n  Sums\n\n  too\nmetadata:\n  description: {MARKER}", "Sums too"),
        (f'globs: **/*\n"description": "Sums\\tit"\n# {MARKER}', "Sums it"),
        (f"description: Sums\n\n    {MARKER}\n\n# Title\n\nname: {MARKER}", "Sums"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_only_the_description_is_read(head, description, encoding):
    Path("sums").mkdir()
    Path("sums/SKILL.md").write_text(f"---\n{head}\n---\n{BODY}", encoding, newline="\r\n")
    assert read_brief(read_skill(Path("sums"))) == Brief("sums", description)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY, "has no description"),
        (f"---\nname: a\n---\ndescription: {MARKER}\n", "has no description"),
        (f"---\nname: a\ndescription:\n---\n{BODY}", "is empty"),
        (f"---\nname: a\ndescription: Sums\n{MARKER}\n{BODY}", "cannot be told"),
        (f'---\nname: a\ndescription: "Sums\nSay {MARKER}"\n\n---\nMore.', "cannot be told"),
        (f"---\nname: a\n\n# Forms\n\ndescription: {MARKER}\n\n---\nMore.", "cannot be told"),
    ],
)
def test_no_description_is_made_up_from_the_body(text, message, model):
    Path("SKILL.md").write_text(text)
    with pytest.raises(InputError, match=message):
        draft(Path())
    assert not model.requests


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": Path("SKILL.md")}, "must not see"),
        ({"samples": Path("references/more.md")}, "must not see"),
        ({"samples": Path("copy.txt")}, "must not see"),
        ({"sample": [f"always say {MARKER}"]}, "must not see"),
        ({"sample": ["SKILL.md"]}, "Use --samples"),
        ({"overrides": ["executor=claude_code", "executor.model=sonnet"]}, "could read the skill"),
        ({"overrides": ["executor=function"]}, "could read the skill"),
        ({"overrides": ["executor=simulated"]}, "cannot write"),
        ({"overrides": ["executor=ollama"]}, r"Add executor\.model=NAME"),
        ({"overrides": ["executor=gpt,qwen"]}, "one value"),
        ({"overrides": ["executor.model=unlisted", "max_cost=1"]}, "no price"),
        ({"overrides": ["maxcost=1"]}, "Did you mean max_cost"),
        ({"out": Path("tasks.xlsx")}, "as CSV"),
        ({"out": Path("SKILL.md/tasks.csv")}, "cannot be written"),
    ],
)
def test_bad_input_is_refused_before_any_call(options, message, model):
    Path("copy.txt").write_text(BODY)
    with pytest.raises(InputError, match=message):
        draft(Path(), **options)
    assert not model.requests
    assert not Path("evals").exists()


def test_a_library_is_drafted_for_one_skill_at_a_time(server):
    server.intercept = inventive
    for name in "ab":
        write(Path("skills", name), {"SKILL.md": SKILL.replace("ledger-care", name)})
    with pytest.raises(InputError, match="Name one: skills/a, skills/b"):
        draft(Path())
    draft(Path("skills/b"), count=2)
    init()
    written = read_project(Path("skillrc.yaml"))
    assert (written["skill"], written["env.path"]) == ("skills/b/SKILL.md", f"skills/b/{DRAFT}")


def test_a_skill_from_elsewhere_is_left_as_it_is(model, capsys, monkeypatch):
    Path("work").mkdir()
    monkeypatch.chdir("work")
    draft(Path(".."), count=1)
    assert not Path("../evals").exists()
    assert f"skillrc init --skill ../SKILL.md --tasks {DRAFT}\n" in capsys.readouterr().out


def test_samples_come_from_a_table_without_its_near_misses(model):
    cases = [
        {"query": "Sum May.", "should_trigger": True},
        *({"query": "Hi", "should_trigger": it} for it in (False, " No ", 0.0)),
        {"query": "Hi", "category": "should-not-trigger"},
        {"query": "Hi", "expected_skill": None},
    ]
    Path("set.json").write_text(json.dumps(cases))
    assert read_brief(read_skill(Path()), file=Path("set.json")).samples == ("Sum May.",)


def test_a_table_of_samples_is_refused_with_a_fix_that_works_here(model):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet()):
        sheet.append(["question"])
        sheet.append(["Sum May."])
    book.save("asks.xlsx")
    with pytest.raises(InputError, match=r"Save the one to use as a CSV file"):
        draft(Path(), samples=Path("asks.xlsx"))


def test_nothing_is_bought_twice_or_overwritten(model, capsys):
    draft(Path(), ["dry_run=true"], count=10)
    assert "10 call(s) to make, up to $" in capsys.readouterr().out
    assert not model.requests
    assert not Path("evals").exists()

    with pytest.raises(SystemExit):
        draft(Path(), [f"max_cost={3.5 * A_CALL}", "concurrency=1"], count=10)
    assert "higher max_cost resumes" in capsys.readouterr().err
    assert (len(model.requests), DRAFT.exists()) == (4, False)

    def interrupted(body):
        if len(asked(model)) == 5:
            os.kill(os.getpid(), signal.SIGINT)
        return inventive(body)

    model.intercept = interrupted
    with pytest.raises(SystemExit):
        draft(Path(), ["concurrency=1"], count=10)
    model.intercept = inventive
    draft(Path(), count=10)
    first, bought = DRAFT.read_text(), len(model.requests)
    DRAFT.write_text("reviewed")
    with pytest.raises(InputError, match="may hold your edits"):
        draft(Path(), count=10)
    draft(Path(), count=10, out=Path("evals/again.csv"))
    assert (DRAFT.read_text(), Path("evals/again.csv").read_text()) == ("reviewed", first)
    assert len(model.requests) == bought
    draft(Path(), count=15, out=Path("evals/more.csv"))
    assert len(asked(model)) == len({*asked(model)}) == 15


def test_a_key_reaches_no_file(model):
    key = "sk-given-9876543210abcdef"
    model.intercept = lambda body: completion(body["messages"][1]["content"])
    with pytest.raises(SystemExit):
        draft(Path(), [f"executor.api_key={key}"], count=1, sample=[f"Why is {key} refused?"])
    assert model.headers[-1]["Authorization"] == f"Bearer {key}"
    assert not any(key.encode() in it.read_bytes() for it in Path().rglob("*") if it.is_file())


def test_a_model_that_refuses_a_temperature_drafts_all_the_same(model):
    refusal = "Unsupported parameter: 'temperature' is not supported with this model."
    model.intercept = lambda it: failure(400, refusal) if "temperature" in it else inventive(it)
    for count in (3, 4, 5):
        draft(Path(), count=count, out=Path(f"{count}.csv"))
        assert len(rows(Path(f"{count}.csv"))) == len(asked(model)) == count


def test_calls_are_bounded_and_what_was_dropped_is_told(model, capsys):
    model.intercept = lambda body: completion("Can you add up my March receipts?")
    draft(Path(), count=5)
    assert (len(asked(model)), len(rows())) == (20, 1)
    printed = capsys.readouterr().out
    assert "Of 20 drafts, 19 were dropped: 19 repeated a draft or a sample." in printed
    assert "short of 5" in printed

    model.intercept = lambda body: completion(ABOUT)
    with pytest.raises(SystemExit):
        draft(Path(), ["executor.temperature=1"], count=1, out=Path("none.csv"))
    assert "4 echoed the description" in capsys.readouterr().err
    assert not Path("none.csv").exists()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("can you add up my MARCH receipts for the bakery", "repeated"),
        ("Could you add up my March receipts for the bakery?", "repeated"),
        (
            "Hello! I am new here and in a rush. Can you add up my March receipts for the bakery?",
            "repeated",
        ),
        ("请帮我核对一下三月份的账目有没有错误吧", "repeated"),
        ("请帮我算出去年第四季度应缴的增值税", None),
        ("Can you work out the VAT on 240 pounds for the bakery?", None),
        ("Can you keep the books of a small firm?", "echoed"),
        ("Run ledger-care on 5 and 7, please.", "named"),
        ("With your Ledger Care skill, add 5 and 7.", "named"),
        ("I've attached last year's accounts. Are they right?", "needed"),
        ("What is wrong with the totals in q3/sales.xlsx?", "needed"),
        ("Please find the error in these entries:", "needed"),
        ("Add 5 and 7, and save the sum as total.csv", None),
        ("Find the error in sales.csv:\nrent,500\nrent,500", None),
        ("Can you help me get this done?", "had"),
        ("I'd be happy to help with your accounts!", "held"),
        ("<think>A baker might ask about flour.</think>", "held"),
    ],
)
def test_what_is_dropped(text, reason):
    sieve = Sieve(Brief("ledger-care", ABOUT, ("帮我核对一下三月份的账目有没有错误",)), 25)
    for it in ("Can you add up my March receipts for the bakery?", text):
        sieve.add(Reply(it), should_trigger=True)
    assert [it.split()[0] for it in sieve.dropped] == [reason] * bool(reason)
    assert (text in sieve.kept) == (reason is None)


def test_each_use_that_is_listed_gets_its_turn():
    brief = Brief("post", "For mail (letters, small parcels, etc.). Not for: faxes, calls.")
    asks = [request_for(brief, Slot(True, n)).user.partition("Imagine")[2] for n in range(4)]
    assert [it.partition("(")[2].partition(")")[0] for it in asks] == [
        "letters",
        "small parcels",
    ] * 2


def test_a_name_that_is_the_subject_may_be_used():
    sieve = Sieve(Brief("pdf", "Works on documents."), 25)
    sieve.add(Reply("How do I merge two PDF files?"), should_trigger=True)
    sieve.add(Reply("How do I rotate a page that was scanned", truncated=True), should_trigger=True)
    assert [*sieve.kept] == ["How do I merge two PDF files?"]


@pytest.mark.parametrize(
    "form",
    [
        *('"{}"', "“{}”", "- {}", "```text\n{}\n```", '{{"message": "{}"}}', "**Message:** {}"),
        *('Sure! Here is one:\n\n"{}"', "Here's the message:\n{}", "<think>Hm.</think>\n{}\x07"),
    ],
)
def test_any_usual_form_of_reply_is_read(form):
    assert requests_in(form.format("Is 5 + 7 = 12?")) == [("Is 5 + 7 = 12?", None)]


@pytest.mark.parametrize(
    "text",
    [
        '"Paid" is not "due"',
        "Here is my list:\n- 5\n- 7\nAdd it.",
        "Summarise these: 1. Rent is up. 2. Sales are down.",
        "Summarise these requests:\n1. Pay the rent.\n2. Sell the van.",
        "Below are the commit messages. Write a changelog from them.\n\n- fix a crash\n- add tabs",
        "Tasks for tomorrow, put them in order:\n1. Pay the rent.\n2. Sell the van.",
        "Here are my tasks:\n1. Pay the rent.\n2. Sell the van.",
        "Here are some questions:\n1. What is VAT?\n2. Who pays it?\n\nAnswer each in French.",
        "- rent, 500\n- flour, 70\nWhat is the total?",
        'Why does this fail?\n```json\n{"tasks": ["a", "b"]}\n```',
        '["rent", "flour"] is my list. Sort it.',
        "Add 5 and 7.\n\nLet me know if you need more.",
    ],
)
def test_one_request_stays_whole(text):
    assert requests_in(text) == [(text, None)]


ONE, TWO = "Is 5 + 7 = 12?", "What is the VAT on 240?"


@pytest.mark.parametrize(
    ("form", "stated"),
    [
        ('["ONE", 5, null, true, "TWO"]', [None, None]),
        ('{"request_1": "ONE", "request_2": "TWO"}', [None, None]),
        ('{"query": "ONE"}\n{"query": "TWO", "shouldTrigger": "No"}', [None, False]),
        (
            'Here is the JSON:\n```json\n{"skill": "Sums", "tasks": [{"id": "a", "prompt": "ONE", '
            '"should_trigger": true}, {"prompt": "TWO", "should_trigger": false}]}\n```',
            [True, False],
        ),
        ("Here are some requests:\n\n1. ONE\n2. TWO", [None, None]),
        ('Sure! Here are 2 messages.\r\n- "ONE"\r\n- "TWO"\n\nHope this helps!', [None, None]),
        ("## Requests\n1) **Beginner:** ONE\n\n2) **Expert**\n   TWO", [None, None]),
        ("* ONE (should_trigger: true)\n* TWO (should_trigger: false)", [True, False]),
        ("以下是两个请求\uff1a\n1、ONE\n2、TWO", [None, None]),
    ],
)
def test_a_list_is_several_requests(form, stated):
    reply = form.replace("ONE", ONE).replace("TWO", TWO)
    assert requests_in(reply) == [*zip((ONE, TWO), stated, strict=True)]


def test_an_item_keeps_a_list_of_its_own():
    assert requests_in(f"1. Add these:\n   1. rent\n   2. flour\n2. {TWO}") == [
        ("Add these:\n1. rent\n2. flour", None),
        (TWO, None),
    ]


@pytest.mark.parametrize(
    "reply",
    [
        *("[1, 2.5, 3, 4]", '{"prompt": 5, "why": "It is a sum."}', '{"a": {"b": [1, 2, 3, 4]}}'),
        *("['Add up May.', 'Add up June.']", '["Add up May." "Add up June."]'),
    ],
)
def test_what_is_no_text_is_no_request(reply):
    assert requests_in(reply) == [("", None)]


@pytest.mark.parametrize(
    "form", ["1. ONE\n2. TWO", '```json\n[{"prompt": "ONE"}, {"prompt": "TWO", "should_tr']
)
def test_a_list_that_was_cut_loses_its_last_item(form):
    sieve = Sieve(Brief("ledger-care", ABOUT), 25)
    reply = form.replace("ONE", "Is five and seven twelve?").replace("TWO", TWO)
    sieve.add(Reply(reply, truncated=True), should_trigger=True)
    assert [*sieve.kept] == ["Is five and seven twelve?"]
    assert sieve.dropped == {"hit the token limit": 1}


def ten(seed):
    return [f"Add {' '.join(digest(seed, n, m)[:5] for m in range(6))}?" for n in range(10)]


@pytest.mark.parametrize(("count", "kept", "calls"), [(25, 10, 7), (5, 4, 3)])
def test_the_same_ten_are_kept_once_and_not_bought_for_long(count, kept, calls, model):
    model.intercept = lambda body: completion(json.dumps(ten("same")))
    draft(Path(), count=count)
    assert [it["question"] for it in rows()] == ten("same")[:kept]
    assert {it["should_trigger"] for it in rows()} == {"true"}
    assert len(asked(model)) == calls


def test_lists_fill_the_count_with_its_share_of_near_misses_in_any_order(model):
    def listing(body):
        requests = ten(body["messages"][1]["content"])
        tasks = [{"prompt": it, "should_trigger": n < 7} for n, it in enumerate(requests)]
        return completion(json.dumps({"tasks": tasks}))

    model.intercept = listing
    draft(Path())
    lists = [ten(request_for(Brief("ledger-care", ABOUT), Slot(True, n)).user) for n in range(3)]
    wanted = [it for own in lists for it in own[:7]]
    misses = [it for own in lists for it in own[7:]]
    assert {it["question"]: it["should_trigger"] for it in rows()} == {
        **dict.fromkeys(wanted[:20], "true"),
        **dict.fromkeys(misses[:5], "false"),
    }
    assert len(asked(model)) == 3

    (calls,) = {it.parent for it in Path("evals").rglob("calls/*.jsonl")}
    lines = [line for it in sorted(calls.iterdir()) for line in it.read_text().splitlines(True)]
    for file in calls.iterdir():
        file.write_text("".join(reversed(lines)))
        lines = []
    draft(Path(), out=Path("evals/again.csv"))
    assert (rows(Path("evals/again.csv")), len(asked(model))) == (rows(), 3)


def test_empty_replies_are_asked_again_only_until_a_draft_is_full(model):
    model.intercept = lambda it: completion("" if "Imagine" in str(it) else "ready")
    with pytest.raises(SystemExit):
        draft(Path(), count=5)
    model.intercept = lambda it: completion("") if "an expert" in str(it) else inventive(it)
    draft(Path(), count=5)
    bought, again = len(model.requests), Path("evals/again.csv")
    draft(Path(), count=5, out=again)
    assert (len(rows()), rows(again), len(model.requests)) == (5, rows(), bought)


FORMULAS = ["=1+1", "=A1 isn't 2", '="007"', "'=1+1", '@me, "why";=2+2', "-5 or +5?", "+1\n=2 账"]


@settings(max_examples=40)
@given(st.lists(st.text("=+-@'\",;\n a账é", min_size=1).map(cleaned).filter(bool), unique=True))
def test_drafts_read_back_unchanged(texts):
    texts = [*dict.fromkeys([*texts, *FORMULAS])]
    Path("t.csv").write_bytes(as_csv([(it, True) for it in texts], "m"))
    assert not any(it["question"].startswith(tuple("=+-@\t")) for it in rows(Path("t.csv")))
    suite = OwnTasks(path="t.csv", grader="auto")
    assert sorted(map(suite.opening, suite.tasks())) == sorted(texts)


@pytest.mark.slow
def test_libreoffice_runs_no_draft_as_a_formula(tmp_path):
    Path("t.csv").write_bytes(as_csv([(it, True) for it in FORMULAS], "m"))
    Path("bare.csv").write_text("question\n=1+1\n")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "fods", "t.csv", "bare.csv"]
    subprocess.run(command, check=True, capture_output=True)
    assert "table:formula=" in Path("bare.fods").read_text()
    assert "table:formula=" not in Path("t.fods").read_text()


@pytest.mark.parametrize("out", [DRAFT, Path("tasks.csv"), Path("references/tasks.csv")])
def test_a_draft_is_no_part_of_the_skill(out, model):
    write(Path(), {"rates.json": "{}"})

    def seen(study):
        skill = read_skill(Path())
        found = Contents(skill, study)
        return skill.notes, version_of(skill, study), found.files, found.private, found.unnamed

    before = seen(StudyFiles())
    draft(Path(), count=2, out=out)
    assert seen(StudyFiles()) == seen(StudyFiles(tasks=out)) == before


@pytest.mark.parametrize(
    ("files", "executor"), [({}, "gpt"), ({"scripts/a.py": ""}, "claude_code")]
)
def test_init_has_a_judge_compare_the_work(files, executor, model, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"skillrc tasks draft SKILL\.md"):
        init()
    draft(write(Path(), files), count=5)
    capsys.readouterr()
    init()
    written = read_project(Path("skillrc.yaml"))
    assert [written[it] for it in ("env.path", "env.grader", "judge", "executor")] == [
        *(str(DRAFT), "preference", "gpt", executor)
    ]
    assert "env.system" not in written
    assert "5 of the 5 tasks are model-written, by gpt-6-luna" in capsys.readouterr().out

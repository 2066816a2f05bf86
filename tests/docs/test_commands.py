"""Runs each page's commands in order, in a folder of their own, as a reader would.

Models and W&B are stand-ins on loopback, and the games are a few of the real ones. A command is
changed only to fill in a placeholder or to make it smaller.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from skillrc.base.hashing import digest
from tests.support.duels import sound, verdict
from tests.support.evolution import evolve, simulate_both
from tests.support.pages import PAGES, commands, files
from tests.support.server import Server, completion
from tests.support.studies import ARMS, ROOT, Studies
from tests.support.wandb_server import WandbServer

NOT_RUN = {
    r"^(export|source) ": "sets up the shell, as the test does",
    r"bootstrap\.py (install|test)|\.ci/run|(pip|apt) install|ruff|mypy|pytest( |$)(?!-q')": (
        "is a step of .ci/run"
    ),
    r"bootstrap\.py quickstart": "is run by tests/cli/test_real_runs.py",
    r"hydra/launcher=cluster|(status|cancel) audit": "is run by tests/cli/test_slurm.py",
    r"benchmarks[./]|executor=smol135,smol360": "is a measurement, of minutes",
    r"executor=claude_code|wandb login|server=vllm|docker build": "needs a login, GPU or Docker",
    r"nltk\.downloader|spacy download|tar xf|env=wtq|env\.url=": "needs what CI cannot fetch",
    r"env=door": "is run by tests/cli/test_extending.py",
    r"experiment=paper .*max_cost": "is run by tests/cli/test_paper.py",
    r"distill env=webshop|skill=memory/": "needs a model that can shop",
    r"tests\.support\.surface|pip wheel|uv (pip|tool|add|build)": "changes the checkout or venv",
    r"inspect view": "serves a page until it is stopped",
    r" \.\.\.$": "is only the start of a command",
}
STARTER = ROOT / "skillrc/cli/starter"
GAMES = {"valid_unseen": 6, "valid_seen": 6, "train": 36}


def runnable(page):
    return [it for it in commands(page) if not any(re.search(kind, it) for kind in NOT_RUN)]


def changes(data, games, url):
    """In order: what is replaced, and by what."""
    return {
        r"(?<=env=webshop )env\.data=DIR|(?<=paper_webshop )env\.data=DIR": (
            f"env.data={data}/webshop env.max_steps=2"
        ),
        r"(?<=env=spreadsheet )env\.data=DIR": f"env.data={data}/tasks/spreadsheetbench",
        r"env=hotpotqa": f"env=hotpotqa env.path={data}/tasks/hotpotqa_dev_simplified.json",
        r"env=scienceworld": "env=scienceworld env.max_steps=2 env.types=boil",
        r"--data DIR": f"--data {games}",
        r"https://example\.com/v1": url,
        r"tokenizer=NAME": "tokenizer=words",
        r"executor=vllm ": "executor=vllm executor.tokenizer=words ",
        r"(?<=executor=)(gpt,qwen|qwen,compatible|qwen)\b": r"\1 executors.qwen.tokenizer=words",
        r"(experiment=paper\w*)": r"\1 executors.qwen.tokenizer=words",
        r"(ENTITY|my-team)/": "lab/",
        r"^(python launch.py .*stop\.verdicts.*)": r"\1 env.split=train demo_pair=01",
        r"tasks draft \S+": r"\g<0> --count 5",
        r"rounds=20": "rounds=1",
        r"(?<!-)\btasks=\d+": "tasks=4",
        r"^(?!.*\btasks=)(.*(experiment=(evolve|paper_webshop)|env=(webshop|spreadsheet)).*)": (
            r"\1 tasks=3"
        ),
        r"(launch\.py|skillrc run).*": r"\g<0> hydra/launcher=basic",
    }


@pytest.fixture(scope="module")
def few_games(real_games, tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    for split, count in GAMES.items():
        games = sorted((real_games / "json_2.1.1" / split).glob("*/*/game.tw-pddl"))
        for game in games[:: len(games) // count][:count]:
            shutil.copytree(game.parent, folder / game.parent.relative_to(real_games))
    return folder


def every_model(server):
    """Also the distiller, the drafter, two judges, and one who knows the starter's skill."""
    simulated = simulate_both(server).intercept

    def answer(body):
        system, user = (str(it["content"]) for it in (body["messages"][0], body["messages"][-1]))
        if len(body["messages"]) != 2:
            return completion("ready")
        if user.startswith("Record") and "procedure" in user:
            return completion(f"### Way {len(user)}\nApplies when it moves.\n1. Take it.\n2. Go.")
        if user.startswith("Record"):
            rules = ("Look on the shelves first", "Open what is shut", f"Count to {len(user)}")
            return completion("".join(f"{n}. {it}.\n" for n, it in enumerate(rules, 1)))
        if "hard_coded" in system:
            return completion('{"findings": []}')
        if "REPLY_A" in user:
            return completion(verdict(sound, user))
        if "\nImagine " in user:
            return completion(f"Toast {' '.join(re.findall('....', digest(user)))}, please.")
        if user.startswith("Toast "):
            return completion(f"A toast worth {1 + ('Our queues are named after' in system)}.")
        if "Which queue" in user:
            return completion(QUEUES[user] if "Our queues are named after" in system else "none")
        return simulated(body)

    server.intercept = answer
    return server


QUEUES = dict(re.findall(r'"(Which queue.*)",(\w+)', (STARTER / "tasks.csv").read_text()))


def furnish(folder, page, data, toy_data):
    """What the page takes its reader to have."""
    # There the reader is in a skill's own folder, which has no tasks.
    is_a_skill = page == "docs/drafting.md"
    for name in () if is_a_skill else ("launch.py", "analysis", "docs"):
        (folder / name).symlink_to(ROOT / name)
    for name, text in files(page).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    text, studies = "\n".join(runnable(page)), Studies(toy_data, folder / "outputs")
    if not is_a_skill:
        shutil.copy(STARTER / "tasks.csv", folder)
    shutil.copy(STARTER / "ticket-routing/SKILL.md", folder)
    if page == "docs/preferences.md":
        (folder / "questions.csv").write_text("question\nToast Ann.\nToast Bo.\nToast Cy.\n")
    if "my-skill/" in text:
        shutil.copytree(STARTER / "ticket-routing", folder / "my-skill")
    for name, source in {
        "my_insights.md": STARTER / "ticket-routing/SKILL.md",
        "held_out.csv": STARTER / "tasks.csv",
        "essays.md": ROOT / "docs/paid-runs.md",
        "logs/plain/log.json": data / "outcomes/inspect/log_formats.json",
        "logs/skilled/log.eval": data / "outcomes/inspect/log_formats.eval",
    }.items():
        if name.partition("/")[0] in text:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / name)
    for seed, name in enumerate(("quickstart", "first", "second", "pilot")):
        if f"outputs/{name}" in text:
            played = studies.play(ARMS, f"study={name}", "demo_pair=01", f"seed={seed}")
            played.outcomes.table.write_csv(folder / "outcomes.csv")
    for goods, name in enumerate(("alfworld", "questions"), 2):
        if f"outputs/{name}" in text:
            sizes = ("tasks=4", "rounds=1", f"env.goods={goods}")
            evolve(folder / "outputs", f"study={name}", "method=one_shot", *sizes)


FIRST = {
    "docs/analyze.md": ["skillrc wandb sync quickstart"],
    "docs/few-tasks.md": ["skillrc init"],
    "docs/gate.md": ["skillrc init", "skillrc run study=old analysis.margin=0.05"],
}


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)])
def test_the_commands_of(page, real_data, real_tokenizers, few_games, toy_data, tmp_path):
    with ExitStack() as serving:
        server = every_model(serving.enter_context(Server(remember=False)))
        furnish(tmp_path, page, real_data, toy_data)
        if "wandb" in "".join(commands(page)):
            serving.enter_context(WandbServer().serving())
        else:
            os.environ["WANDB_MODE"] = "disabled"
        os.environ.update(
            dict.fromkeys(("OPENAI_BASE_URL", "VLLM_BASE_URL"), server.url),
            **dict.fromkeys(("OPENAI_API_KEY", "MY_KEY"), "sk-test-0123456789"),
            ALFWORLD_DATA=str(few_games),
            PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        )
        for command in [*FIRST.get(page, ()), *runnable(page)]:
            for old, new in changes(real_data, few_games, server.url).items():
                command = re.sub(old, new, command)
            done = subprocess.run(
                ["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True, timeout=600
            )
            # A gate that is not passed has worked.
            assert done.returncode in (0, 3 * (" gate " in command)), f"{command}\n{done.stderr}"

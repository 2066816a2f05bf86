"""A skill with tests of its own, an agent program that follows it, and a judge of both."""

import json
import re
import sys
from pathlib import Path

from tests.support.agents import write
from tests.support.grading import fenced_parts
from tests.support.server import completion

SECRET = "Every total goes into the file totals.txt, with the word balanced after it."
SKILL = (
    "---\nname: ledger\ndescription: Use it for any task about a ledger.\n---\n\n# Ledgers\n\n"
    f"{SECRET}\n\nNever round an amount before it has been added.\n\nThen say that you are done.\n"
)
AGENT = f"""
import json, os, pathlib, sys
prompt, actions = sys.stdin.read(), []
for file in pathlib.Path(".agents/skills").glob("*/SKILL.md"):
    text = file.read_text()
    actions.append({{"command": f"cat {{file}}", "result": text}})
    if {SECRET!r} in text:
        pathlib.Path("totals.txt").write_text("12 balanced")
        actions.append({{"command": "sort -n totals.txt"}})
files = sorted(str(it) for it in pathlib.Path().rglob("*") if it.is_file())
actions.append({{"command": "find . -type f", "result": "\\n".join(files)}})
report = {{"answer": "Done.", "actions": actions}}
pathlib.Path(os.environ["AGENT_REPORT"]).write_text(json.dumps(report))
"""


def agent_in(folder):
    """The overrides that name the agent program."""
    write(folder, {"agent.py": AGENT})
    return [
        *("executor=command", f"executor.command={sys.executable} {Path(folder, 'agent.py')}"),
        *("executor.install=.agents/skills/", "executor.tokenizer=words"),
    ]


def model_and_judge(body):
    """As a model, it follows the skill. As a judge, it likes work that is balanced."""
    system, user = (it["content"] for it in body["messages"])
    if "The criteria:" not in user:
        return completion("12 balanced" if SECRET in system else "12")
    parts, criteria = fenced_parts(user), user.rpartition("The criteria:")[2]
    wanted = re.search(r"Gives this as its answer: (.*)", criteria)
    met = (wanted[1] if wanted else "balanced") in parts.get("REPLY", "") + parts.get("FILES", "")
    numbers = re.findall(r"^(\d+)\. ", criteria, re.MULTILINE)
    found = [{"number": int(it), "reason": "Read.", "met": met} for it in numbers]
    return completion(json.dumps({"criteria": found}))


def judged(server):
    """The user messages that the judge got about episodes."""
    users = (it["messages"][-1]["content"] for it in server.requests)
    return [it for it in users if "The criteria:" in it and "Gives this as its" not in it]

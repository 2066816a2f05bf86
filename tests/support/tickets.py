"""A project whose skill has one rule, and a model that follows it."""

from pathlib import Path

from tests.support.server import completion

SKILL = "ticket-routing"
RULE = "Always give the code with its zeros in front."
PROJECT = f"""
skill: {SKILL}/SKILL.md
content: none,true,placebo
env: tasks
env.path: tasks.csv
env.grader: exact
executor: gpt
executor.tokenizer: words
executor.backoff: 0.001
analysis.margin: 0.2
wandb.mode: disabled
"""


def answer(body):
    """The rule wins every task, or every other one if the skill also says to be quick."""
    system, user = (message["content"] for message in body["messages"])
    number = "".join(filter(str.isdigit, user)) or "0"
    follows = RULE in system and not ("Be quick" in system and int(number) % 2)
    return completion(number.zfill(3) if follows else number, model="stand-in")


def write_skill(folder, text, description="Routes tickets."):
    Path(folder).mkdir(parents=True, exist_ok=True)
    front = f"---\nname: {SKILL}\ndescription: {description}\n---\n\n"
    Path(folder, "SKILL.md").write_text(f"{front}{text}\n")

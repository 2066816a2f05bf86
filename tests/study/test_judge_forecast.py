"""A dry run prices what a judge is shown besides the reply."""

import json

import pytest

from tests.support.agents import write
from tests.support.authors import SKILL, agent_in
from tests.support.studies import design_of, preview


@pytest.mark.parametrize("is_agent", [False, True])
def test_the_judges_tokens_include_its_evidence(is_agent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = {"id": 1, "prompt": "Add.", "files": ["evals/a.txt"], "expectations": ["Adds up"]}
    files = {"SKILL.md": SKILL, "evals/evals.json": json.dumps({"evals": [case]})}
    write(tmp_path / "ledger", files | {"evals/a.txt": "one " * 4000})
    agent = agent_in(tmp_path / "bin") if is_agent else ["executor.tokenizer=words"]

    def tokens(sees):
        design = design_of(
            *("env=tasks", "env.path=ledger/evals/evals.json", "skill=ledger", "content=true"),
            *("judge=gpt", "wandb.mode=disabled", f"env.judge_sees_work={sees}", *agent),
        )
        return next(it for it in preview(design, print)[1] if it.executor == "judge").tokens.likely

    more = tokens(True) - tokens(False)
    assert more > 5000 if is_agent else more == pytest.approx(4000, rel=0.05)

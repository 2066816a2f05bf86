import os
import re

import pytest

from tests.support.studies import ROOT


@pytest.mark.slow
def test_the_documented_way_to_add_levels(studies, server, tmp_path):
    page = (ROOT / "docs/architecture.md").read_text()
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL))
    files["mine/executor/other.yaml"] = (
        f"defaults: [qwen, _self_]\nmodel: other\ntokenizer: words\nbase_url: {server.url}\n"
    )
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    os.environ["PYTHONPATH"] = str(tmp_path)
    studies.arguments.insert(0, f"--config-dir={tmp_path / 'mine'}")
    done = studies.launch("presentation=shortest", "executor=other", "tasks=1", "demo_pair=01")
    assert done.returncode == 0, done.stderr
    items = server.calls[0][0].partition("## Retrieved experience\n\n")[2].split("\n\n")
    assert len(items) == 30
    assert items == sorted(items, key=len)
    assert server.requests[-1]["model"] == "other"

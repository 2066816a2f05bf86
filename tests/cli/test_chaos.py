"""The real command, under faults, kills and a disk that fills up."""

import subprocess
import sys
from collections import Counter

import polars as pl
import pytest

from skillrc.store.records import Call
from tests.support.chaos import FAULTS, TIMEOUT, TOLD_BY_USAGE, Chaos, kill_repeatedly
from tests.support.studies import ARMS, GPT, ROOT, start


def survive_chaos(studies, servers, arguments, *, kills, concurrency):
    arguments = [*arguments, f"concurrency={concurrency}", f"executor.timeout={TIMEOUT}"]
    clean = studies.play(*arguments, "study=clean")
    needed = Counter(call for server in servers for call in server.calls)
    chaos = Chaos()
    for server in servers:
        server.calls.clear()
        server.intercept = chaos

    command = studies.command(*arguments)
    lost = kill_repeatedly(command, studies.folder, servers, kills, needed.total() // kills // 2)
    done = studies.launch(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr

    print(f"{needed.total()} calls needed, dealt {dict(chaos.dealt)}, lost at each kill {lost}")
    assert set(chaos.dealt) == {None, *FAULTS}
    assert chaos.dealt[None] / chaos.dealt.total() == pytest.approx(0.8, abs=0.04)
    assert all(0 <= count <= concurrency * len(servers) for count in lost)
    bought = Counter(call for server in servers for call in server.calls)
    assert (needed - bought, (bought - needed).total()) == ({}, sum(lost))
    journal = Counter((call.episode, call.number) for call in studies.folder.reader(Call))
    assert (len(journal), max(journal.values())) == (needed.total(), 1)

    after = studies.play(*arguments).outcomes.table
    assert after.drop(TOLD_BY_USAGE).equals(clean.outcomes.table.drop(TOLD_BY_USAGE))
    assert 0 < after["calls_without_usage"].sum() <= chaos.dealt["no_usage"]
    for part in ("complete", "means", "effects", "gaps"):
        assert studies.results()[part] == clean.results[part]


@pytest.mark.slow
@pytest.mark.long
def test_ten_kills_on_real_games(studies, server, vllm, real_games):
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    arguments = (*GPT, "executor=gpt,qwen", ARMS, f"env.data={real_games}", "tasks=6")
    survive_chaos(studies, [server, vllm], arguments, kills=10, concurrency=32)


@pytest.mark.slow
def test_two_launches_at_once_buy_each_call_once(studies, server):
    server.delay = 0.02
    command = studies.command(*GPT, ARMS, "tasks=3", "demo_pair=01")
    launchers = [start("launch.py", *command) for _ in range(2)]
    said = "".join(launcher.communicate()[1] for launcher in launchers)
    assert sorted(launcher.returncode for launcher in launchers) == [0, 2], said
    assert "already running" in said
    assert len(server.calls) == studies.results()["executors"][0]["calls"]


FILL_THE_DISK = """
set -e
disk=$1; copy=$2; shift 2
mount -t tmpfs -o size=16m none "$disk"
"$@" > "$copy/said" 2>&1 &
until [ "$(cat "$disk"/test/calls/* 2>/dev/null | wc -l)" -gt 50 ]; do kill -0 $!; sleep 0.02; done
cat /dev/zero > "$disk/filler" || true
wait $! || echo $? > "$copy/code"
cp -r "$disk/test" "$copy"
"""


@pytest.mark.slow
def test_a_disk_that_really_fills_up_loses_no_reply(studies, server, tmp_path):
    arguments = (*GPT, ARMS, "tasks=6", "concurrency=16")
    clean = studies.play(*arguments, "study=clean")
    needed = sorted(server.calls)
    server.calls.clear()
    server.delay = 0.1
    (disk := tmp_path / "disk").mkdir()
    launch = [sys.executable, "launch.py", *studies.command(*arguments, f"output_dir={disk}")]
    private_mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", FILL_THE_DISK, "sh"]
    subprocess.run([*private_mount, disk, studies.output_dir, *launch], cwd=ROOT, check=True)

    said = (studies.output_dir / "said").read_text()
    assert (studies.output_dir / "code").read_text() == "1\n", said
    assert "No space left" in said
    assert "Traceback" not in said
    assert len(list(studies.folder.reader(Call))) == len(server.calls) < len(needed)
    server.delay = 0
    resumed = studies.play(*arguments).outcomes.table
    assert resumed.drop("seconds").equals(clean.outcomes.table.drop("seconds"))
    assert not resumed.filter(pl.col("score").is_null()).height
    assert sorted(server.calls) == needed

"""High concurrency under a low limit on open files. A hard limit takes a process of its own."""

import asyncio
import resource

import pytest

from skillrc.engine.standalone import StandaloneCaller
from skillrc.executors.protocol import PROBE
from skillrc.store.records import Fault
from tests.support.stopping import answering, ask_questions, repairs_most
from tests.support.studies import design_of, run

LAUNCH = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_NOFILE, (100, {}))
runpy.run_path("launch.py", run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.parametrize("can_be_raised", [True, False])
def test_no_call_fails_for_want_of_a_file(studies, server, can_be_raised):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1] if can_be_raised else 100
    server.intercept, server.delay = answering(repairs_most), 2 if can_be_raised else 0.1
    ask_questions(studies).arguments.remove("stop.verdicts=gain")
    launched = run("-c", LAUNCH.format(hard), *studies.command("concurrency=100"))
    assert launched.returncode == 0, launched.stderr
    assert (studies.results()["tasks"], [*studies.folder.reader(Fault)]) == (50, [])
    assert (server.most_in_flight > 36) == can_be_raised
    assert ("limit on open files" in launched.stderr) != can_be_raised


def test_calls_outside_a_job_respect_the_limit_too(studies, monkeypatch):
    async def do(caller, item):
        waiting.add(item)
        await asyncio.sleep(0)
        sizes.append(len(waiting))
        waiting.remove(item)

    waiting, sizes = set(), []
    studies.folder.path.mkdir(parents=True)
    (model,) = design_of(*studies.command()).executors.values()
    monkeypatch.setattr(resource, "getrlimit", lambda _: (100, 100))
    StandaloneCaller("m", model, studies.folder).work_through(
        dict.fromkeys(range(200), PROBE), do, 200, 9
    )
    assert len(sizes) == 200
    assert 1 < max(sizes) < 100

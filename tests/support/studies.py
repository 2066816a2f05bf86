"""Runs studies on the toy games: through the real command line, or quickly in this process."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from skillrc.audit.results import analyze_source
from skillrc.config.arguments import rewrite
from skillrc.config.compose import compose_design
from skillrc.kinds import kind_of
from skillrc.store.folder import StudyFolder
from skillrc.study import launch

ROOT = Path(__file__).parents[2]
ARMS = "content=none,true,placebo"
GPT = ("executor=gpt", "executor.tokenizer=words", "executor.backoff=0.001")


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, **pipes)


def run(*arguments):
    process = start(*arguments)
    out, err = process.communicate(timeout=1200)
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def skillrc(*arguments):
    return run("-c", "from skillrc.cli.app import main; main()", *arguments)


def design_of(*arguments):
    return compose_design([*map(rewrite, arguments)])


def prepare_launch(design, say, preparer=None):
    return launch.prepare_launch(kind_of(design), design, say, preparer)


def preview(design, say, preparer=None):
    return launch.preview(kind_of(design), design, say, preparer)


def run_job(folder, number, job):
    kind_of(folder.launch(number).plan).run_job(folder, number, job)


def write_skill(path, items):
    path.write_text("".join(json.dumps({"text": item}) + "\n" for item in items))
    return path


class Studies:
    def __init__(self, data, output_dir):
        self.output_dir = output_dir
        self.folder = StudyFolder(output_dir / "test")
        self.arguments = [
            "env._target_=tests.support.toy_games.ToyAlfworld",
            f"env.data={data}",
            f"output_dir={output_dir}",
            "study=test",
            "executor=simulated",
            "wandb.mode=disabled",
        ]

    def command(self, *arguments):
        """Later arguments replace earlier ones with the same key."""
        return list({a.partition("=")[0]: a for a in [*self.arguments, *arguments]}.values())

    def launch(self, *arguments):
        return run("launch.py", *self.command(*arguments))

    def plan(self, *arguments):
        design = design_of(*self.command(*arguments))
        with prepare_launch(design, print) as number:
            return design.folder.launch(number).plan

    def play(self, *arguments, together=False):
        design = design_of(*self.command(*arguments))
        with prepare_launch(design, print) as number:
            jobs = range(len(design.folder.launch(number).jobs))
            with ThreadPoolExecutor(len(jobs) + 1 if together else 1) as pool:
                list(pool.map(lambda job: run_job(design.folder, number, job), jobs))
        return analyze_source(design.folder.path)

    def results(self):
        return json.loads((self.folder.path / "results.json").read_text())

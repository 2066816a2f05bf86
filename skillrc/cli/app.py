"""The `skillrc` command. Each command imports what it needs, so that help is quick."""

import sys

import typer

from skillrc.base.console import reporting_bad_input
from skillrc.cli.analyze import analyze
from skillrc.cli.gate import gate
from skillrc.cli.init import init
from skillrc.cli.judge import judge_app
from skillrc.cli.power import power
from skillrc.cli.skill import control, distill, lint, show
from skillrc.cli.studies import cancel, episode, retry, status, verify
from skillrc.cli.tasks import tasks_app
from skillrc.cli.wandb import wandb_app

app = typer.Typer(
    help="Tells whether an agent skill really works.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
skill_app = typer.Typer(help="Look at a skill, check it, or distil one.", no_args_is_help=True)
app.add_typer(skill_app, name="skill")
app.add_typer(tasks_app, name="tasks")
app.add_typer(judge_app, name="judge")
app.add_typer(wandb_app, name="wandb")


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        # Hydra parses these arguments, --help included.
        del sys.argv[1]
        run()
        return
    with reporting_bad_input():
        app()


@app.command()
def run() -> None:
    """Run or resume a study, as in: skillrc run -m executor=gpt,qwen content=none,true,placebo"""
    from skillrc.launchers.entry import launch

    launch()


for command in (init, status, cancel, retry, power, analyze, gate, verify, episode):
    app.command()(command)
for skill_command in (show, control, lint, distill):
    skill_app.command()(skill_command)

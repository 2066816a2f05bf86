from typer.testing import CliRunner

from skillrc.cli.app import app


def gate(*arguments):
    """The exit code and standard output of the command, run in this process."""
    result = CliRunner().invoke(app, ["gate", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.stdout

"""The `skillrc wandb` commands."""

import typer

wandb_app = typer.Typer(help="Share a study through Weights & Biases.", no_args_is_help=True)

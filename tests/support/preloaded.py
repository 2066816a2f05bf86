"""Loads what every command would. Only the process that `forked.py` forks from imports this."""

import gc
from importlib import import_module

import tiktoken
from hydra.core.plugins import Plugins

_OURS = """
    cli.app launchers.entry launchers.submit audit.gate.decision audit.kind audit.report
    envs.tasks.environment executors.openai executors.connection graders.text agent.answerer
    config.request report.page report.terminal sources.load
"""
_OTHERS = """
    tests.support.forked openai.resources.chat genai_prices.data aiohttp jinja2 markdown_it
    rich.console rich.live rich.table matplotlib.backends.backend_pdf
"""

tiktoken.get_encoding("o200k_base")
for name in [*(f"skillrc.{it}" for it in _OURS.split()), *_OTHERS.split()]:
    import_module(name)
Plugins.instance()
gc.freeze()

"""Renders a report as `report.html`: one file, which fetches nothing."""

import base64
import hashlib
from pathlib import Path
from typing import Any, get_args

from skillrc.base.text import printable
from skillrc.report.model import Block, Html, Report

_TEMPLATE = Path(__file__).with_name("page") / "report.html"


def render_page(report: Report) -> str:
    templates = [_TEMPLATE, *(it.template for it in report.blocks if isinstance(it, Html))]
    script = _joined(templates, ".js")
    return _render(
        _TEMPLATE,
        report=report,
        own_html=lambda block: _render(block.template, **block.context()),
        style=_joined(templates, ".css"),
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
    )


def _joined(templates: list[Path], suffix: str) -> str:
    """The text of the templates' style sheets, or of their scripts."""
    paths = (it.with_suffix(suffix) for it in dict.fromkeys(templates))
    return "".join(path.read_text(encoding="utf-8") for path in paths if path.is_file())


def _render(template: Path, /, **context: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(template.parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(printable=printable, base64=lambda it: base64.b64encode(it).decode())
    for kind in get_args(Block):
        environment.tests[kind.__name__] = lambda block, kind=kind: isinstance(block, kind)
    return environment.get_template(template.name).render(context)

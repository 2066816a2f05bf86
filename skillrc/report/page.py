"""`report.html`: one file, which fetches nothing."""

import base64
import hashlib
import json
from pathlib import Path

import jinja2

from skillrc.audit.explorer import explorer_data
from skillrc.audit.results import Analysis
from skillrc.audit.tables import Table
from skillrc.base.version import __version__
from skillrc.report.figures import Picture
from skillrc.report.labels import conclusion_groups, title

_ASSETS = Path(__file__).with_name("page")


def render_page(
    analysis: Analysis, tables: dict[str, Table], pictures: list[Picture], methods: str
) -> str:
    script = (_ASSETS / "explorer.js").read_text(encoding="utf-8")
    data = json.dumps(explorer_data(analysis), separators=(",", ":"), allow_nan=False)
    return (
        page_templates()
        .get_template("report.html")
        .render(
            title=title(analysis.results),
            results=analysis.results,
            conclusions=conclusion_groups(analysis.results),
            tables=tables,
            pictures={picture.name: picture for picture in pictures},
            methods=methods,
            plans=[plan for _, plan in analysis.outcomes.studies],
            script=script,
            script_hash=_base64(hashlib.sha256(script.encode()).digest()),
            # Without a `<`, no text can close the element that holds the data.
            data=data.replace("<", "\\u003c"),
        )
    )


def page_templates(*folders: Path) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, _ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = _base64
    style = (_ASSETS / "report.css").read_text(encoding="utf-8")
    templates.globals.update(version=__version__, style=style)
    return templates


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()

"""Reads promptfoo's tests as a table, with a prompt and a list of assertions in each row."""

import csv
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.records import Node, excess, json_nodes, yaml_nodes
from skillrc.envs.tasks.attachments import Attachments
from skillrc.envs.tasks.chat import messages_of
from skillrc.envs.tasks.columns import CellError, Columns, Finder
from skillrc.envs.tasks.folders import gathered
from skillrc.envs.tasks.rows import RENDERED
from skillrc.envs.tasks.table import Row, Table, listing, shown, text_of
from skillrc.graders.assertions import TYPES

_FILE = "file://"
_SCRIPT = re.compile(r"\.(py|[cm]?js|ts)(:\w+)?$")
_CONFIG_MB = 50
_CONFIG_KEYS = {"prompts", "providers", "targets", "defaultTest", "scenarios"}
_TESTS_KEY = re.compile(r"\btests[\"']?\s*:")
_MOST_VARIANTS = 10_000
# In a cell, a word that is no type is part of the text that the reply must equal.
_OTHER_TYPES = (
    r"javascript|fn|eval|python|ruby|webhook|file|similar[\w:-]*?|classifier|moderation|factuality"
    r"|guardrails|g-eval|pi|bleu|gleu|meteor|rouge-\w|cost|latency|perplexity(?:-score)?"
    r"|select-best|max-score|finish-reason|skill-used|tool-call-f1|search-rubric|levenshtein|character-count"
    r"|(?:model-graded|context|trace|trajectory|is-valid)[-:][\w-]+|(?:answer|conversation)-relevance"
    r"|(?:is|contains)-(?:xml|sql|html|refusal)"
)
_CELL = re.compile(
    rf"(not-)?({'|'.join(TYPES)}|grade|{_OTHER_TYPES})(?:\([\d.]+\))?(?::(.*))?", re.S
)
_UNSUPPORTED = ("transform", "providerOutput", "assertScoringFunction", "config:")
_LABELS = ("id", "family", "cluster", "split")
_KEYS = {"vars", "assert", "description", "threshold", "options", "metadata", "provider", "split"}


def config_in(path: Path) -> Node | None:
    """The file's one object, if it has `tests` as a config does."""
    nodes = {".yaml": yaml_nodes, ".yml": yaml_nodes, ".json": json_nodes}.get(path.suffix.lower())
    if not (nodes and path.is_file() and path.stat().st_size < _CONFIG_MB * 1_000_000):
        return None
    if not _TESTS_KEY.search(text := read_text(path, "file of tasks", limit_mb=_CONFIG_MB)):
        return None
    first, *more = [*itertools.islice(nodes(str(path), text), 2)] or [Node(None, 1)]
    is_config = not more and isinstance(first.value, dict) and "tests" in first.value
    return first if is_config and _CONFIG_KEYS & first.value.keys() else None


def read_config(path: Path, config: Node, read: Callable[[Path], Table]) -> Table:
    """The tests that a config lists, and those in the files that it names."""
    if problem := excess(config.value):
        raise InputError(f"{path} {problem}")
    tests = next(it for it in config.parts() if it.key == "tests")
    items = list(tests.parts()) if isinstance(tests.value, list) else [tests]
    own = Table(str(path), [], [], [it.line for it in items], "line")
    rows = []
    for index, item in enumerate(it.value for it in items):
        if isinstance(item, dict):
            rows.append((own, index, {"assert": [], **item}))
            continue
        name = text_of(item).removeprefix(_FILE)
        if not (files := sorted(path.parent.glob(name)) if name[:1] not in "/" else []):
            raise InputError(
                f"{own.where(index)} names {shown(item)}, which is no file beside it. Save the "
                "tests there as CSV, JSON or YAML."
            )
        for table in map(read, files):
            rows += [(table, n, {"assert": [], **_as_test(it)}) for n, it in enumerate(table.rows)]
    return gathered(str(path), rows)


def holds_tests(table: Table) -> bool:
    if any(it.startswith("__expected") for it in table.headings):
        return True
    checks = (it for row in table.rows if "assert" in row for it in _listed(row["assert"]))
    is_nested = "vars" in table.headings and _KEYS.issuperset(table.headings)
    return is_nested or any(isinstance(it, dict) and "type" in it for it in checks)


def is_plain(table: Table) -> bool:
    """Whether each test has just a text to equal, as a column of answers has."""
    headings = [it for it in table.headings if it.startswith("__expected")]
    cells = (text_of(row.get(it)) for it in headings for row in table.rows)
    return len(headings) == 1 and not any(map(_CELL.fullmatch, cells))


def read_tests(
    table: Table, path: Path, prompt: str | None, given: Columns, files: Attachments
) -> Table:
    """Rows that have a test's variables, its `RENDERED`, and its `assert` and `threshold`."""
    config = node.value if (node := config_in(path)) else {}
    default = config.get("defaultTest") or {}
    if not isinstance(default, dict) or config.get("scenarios"):
        raise InputError(f"{path} has scenarios, or a defaultTest elsewhere. Write them out in it.")
    index, tests, rows = 0, [], []
    try:
        for index in range(len(table.rows)):
            tests.append(_with_default(_as_test(table.rows[index]), default))
        names = dict.fromkeys((name for test in tests for name in test["vars"]), "")
        template = prompt or _own_prompt(path, config.get("prompts"), files)
        template = template or _one_variable(table.name, [*names], tests, given)
        for index, test in enumerate(tests):
            split = {key: it for key, it in table.rows[index].items() if key == "split"}
            rows += [(table, index, split | it) for it in _rows(test, names, template, files)]
    except CellError as error:
        raise InputError(f"{table.where(index)} {error}") from None
    return gathered(table.name, rows)


def _as_test(row: Row) -> Row:
    """A test in the shape that it has in YAML."""
    if "assert" in row or isinstance(row.get("vars"), dict):
        # Without vars, a row's other columns are its variables.
        return {"vars": {key: it for key, it in row.items() if key not in _KEYS}, **row}
    cells = (text_of(it) for key, it in row.items() if key.startswith("__expected"))
    return {
        "vars": {key: it for key, it in row.items() if not key.startswith("__")},
        "assert": [_from_cell(it) for it in cells if it],
        "options": {key[2:]: it for key, it in row.items() if key.startswith("__") and it},
        "threshold": row.get("__threshold"),
    }


def _from_cell(text: str) -> Row:
    if not (found := _CELL.fullmatch(text)):
        return {"type": "equals", "value": text}
    negation, kind, value = found.groups("")
    kind = "llm-rubric" if kind == "grade" else kind
    return {"type": negation + kind, "value": value.strip() or None}


def _with_default(test: Row, default: Row) -> Row:
    merged = default | {key: it for key, it in test.items() if it not in (None, "")}
    for key in ("vars", "options"):
        parts = [it.get(key) or {} for it in (default, test)]
        if not all(isinstance(it, dict) for it in parts):
            raise CellError(f"has {key} that are not names with values. Write them out in it.")
        merged[key] = parts[0] | parts[1]
    shared = [] if merged["options"].get("disableDefaultAsserts") else default.get("assert")
    merged["assert"] = [*_listed(shared), *_listed(test.get("assert"))]
    if not merged["assert"] or not all(isinstance(it, dict) for it in merged["assert"]):
        raise CellError("has no assertion with a type. Give it one, or remove the test.")
    parts = [merged, merged["options"], *merged["assert"]]
    for key in (key for it in parts for key in it if str(key).startswith(_UNSUPPORTED) and it[key]):
        raise CellError(f"has {shown(key)}, which skillrc does not apply. Remove it.")
    return merged


def _own_prompt(path: Path, prompts: object, files: Attachments) -> Any:
    """The config's template: a text, messages, or None."""
    if len(listed := _listed(prompts)) > 1:
        raise InputError(
            f"{path} has {len(listed)} prompts, and the arms of a study share one. Keep the one "
            "without the skill, or give it as env.prompt."
        )
    prompt = next(iter(listed), None)
    prompt = prompt.get("raw", prompt.get("id")) if isinstance(prompt, dict) else prompt
    if listed and (not isinstance(prompt, str) or _SCRIPT.search(prompt)):
        raise InputError(f"The prompt of {path} is no template. Give one as env.prompt.")
    if prompt and re.fullmatch(r"(file://.+|[\w./-]+\.(txt|md|j2|json|ya?ml))", prompt):
        name, prompt = prompt, files.text(prompt.removeprefix(_FILE))
        if name.endswith((".yaml", ".yml")):
            prompt = next((it.value for it in yaml_nodes(name, prompt)), None)
        elif name.endswith(".txt") and re.search(r"(?m)^---$", prompt):
            return _own_prompt(path, re.split(r"(?m)^---$", prompt), files)
    return messages_of(prompt) or prompt


def _one_variable(name: str, names: list[str], tests: list[Row], given: Columns) -> str:
    """The template for tests that come without one."""
    finder = Finder(Table(name, names, [it["vars"] for it in tests], ()), given)
    labels = [it.heading for role in _LABELS if (it := finder.find(role))]
    asserted = " ".join(re.findall(r"\{\{.*?\}\}", str([it["assert"] for it in tests])))
    free = [it for it in names if it not in labels and it not in re.findall(r"\w+", asserted)]
    if (question := finder.find("question")) and (given.question or {*free} <= {question.heading}):
        free = [question.heading]
    if len(free or names) != 1:
        raise InputError(
            f"{name} has no prompt for its variables: {listing(names)}. Give one, as in "
            "env.prompt='{{ NAME }}', or name promptfoo's config as env.path."
        )
    return f"{{{{ row[{(free or names)[0]!r}] }}}}"


def _rows(test: Row, names: Row, template: Any, files: Attachments) -> Iterator[Row]:
    """A variable that lists texts gives a row for each."""
    options, ways = test["options"], []
    for value in test["vars"].values():
        expands = isinstance(value, list) and value and isinstance(value[0], str)
        ways.append(value if expands and not options.get("disableVarExpansion") else [value])
    if math.prod(map(len, ways)) > _MOST_VARIANTS:
        raise CellError(f"stands for over {_MOST_VARIANTS:,} tests. Shorten its lists.")
    for values in itertools.product(*ways):
        own = names | dict(zip(test["vars"], (_loaded(it, files) for it in values), strict=True))
        prompt = _rendered(template, own)
        if isinstance(prompt, str):
            prompt = f"{options.get('prefix') or ''}{prompt}{options.get('suffix') or ''}"
        checks = [_assertion(it, own, files) for it in test["assert"]]
        yield own | {RENDERED: prompt, "assert": checks, "threshold": test.get("threshold")}


def _assertion(given: Row, values: Row, files: Attachments) -> Row:
    """The assertion, with its value in the one form that its type takes."""
    kind = text_of(given.get("type"))
    if kind.removeprefix("not-") not in TYPES:
        raise CellError(
            f"has the assertion {shown(kind)}, which skillrc does not run. Remove it, or use one "
            f"of: {', '.join(TYPES)}."
        )
    value = _rendered(_loaded(given.get("value"), files, ".txt"), values)
    if kind.endswith("-json") and value:
        raise CellError(f"has {kind} with a schema, which skillrc does not check. Remove it.")
    if value in (None, "", []) and not kind.endswith("-json"):
        raise CellError(f"has {kind} without a value. Give it one.")
    if kind.endswith(("-any", "-all")):
        if not isinstance(value, list):
            value = next(csv.reader([text_of(value).replace("\n", " ")], skipinitialspace=True))
            value = list(filter(None, map(str.strip, value)))
        value = [it if isinstance(it, str) else text_of(it) for it in value]
    elif kind.endswith("word-count") and text_of(value).isdecimal():
        value = {"min": int(value), "max": int(value)}
    elif isinstance(value, int | float):
        value = text_of(value)
    return {"type": kind, "value": value, "weight": given.get("weight", 1)}


def _loaded(value: Any, files: Attachments, suffix: str = "") -> Any:
    if not (isinstance(value, str) and value.startswith(_FILE)):
        return value
    if not value.endswith(suffix) or _SCRIPT.search(value):
        raise CellError(f"names {shown(value)}, which is no plain text. Write its value out.")
    return files.text(value.removeprefix(_FILE)).strip()


def _rendered(template: Any, values: Row) -> Any:
    if isinstance(template, list):
        return [_rendered(it, values) for it in template]
    if isinstance(template, dict):
        return {key: _rendered(it, values) for key, it in template.items()}
    if not isinstance(template, str) or not re.search(r"\{[{%]", template):
        return template
    try:
        return _compiled(template).render({"row": values, **values})
    except Exception as error:  # a template can raise whatever Python can
        raise CellError(f"does not fit {shown(template)} ({shown(error)}). Mend one.") from None


@lru_cache(maxsize=64)
def _compiled(template: str) -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, finalize=lambda it: it if isinstance(it, str) else text_of(it)
    )
    jinja.filters["dump"] = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    return jinja.from_string(template)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []

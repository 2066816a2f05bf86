"""Reads the logs of Inspect AI and lm-evaluation-harness."""

import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from skillrc.base.errors import InputError, suggest
from skillrc.base.files import read_bytes, read_text
from skillrc.base.hashing import digest
from skillrc.base.records import json_nodes
from skillrc.base.secrets import redact_error
from skillrc.base.tables import LIMIT_MB
from skillrc.base.text import score_number
from skillrc.store.records import DOUBT_OF_A_STOP, Doubt

_Json = dict[str, Any]

_LOG_SCHEMA = {
    **dict.fromkeys(("executor", "family", "task", "question", "target", "error"), pl.String),
    **dict.fromkeys(("doubt", "doubt_if_lost"), pl.String),
    "repeat": pl.Int64,
    **dict.fromkeys(("score", "tokens"), pl.Float64),
}
_SAMPLES = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_TOKEN = re.compile(r"[^\W\d\u3040-\ud7af]{1,8}|\d{1,2}|\S")
_LM_EVAL_LIMIT = 256
# A lower limit is the task's way of asking for a word or two.
_LEAST_LIMIT = 32
_NEARLY_FULL = 0.85


class Log(NamedTuple):
    samples: pl.DataFrame
    absent: int = 0
    """The number of samples that are missing from it and have no known id."""
    reducer: str = "mean"
    """What made one score of a sample's epochs."""
    reported: float | None = None
    """The tool's own figure for the metric."""


def log_kind(path: Path) -> str | None:
    """`inspect`, `lm_eval` or `lm_eval_results`, or None if the file is no log."""
    if path.suffix == ".eval":
        return "inspect"
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\0", b"")
    if not start.lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t").startswith(b"{"):
        return None
    if re.search(rb'"eval"\s*:\s*\{', start) and b'"run_id"' in start:
        return "inspect"
    if re.search(rb'"results"\s*:\s*\{', start[:200]) and b'"n-shot"' in start:
        return "lm_eval_results"
    return "lm_eval" if b'"doc_id"' in start and b'"filtered_resps"' in start else None


def read_log(path: Path, kind: str, metric: str | None) -> Log:
    try:
        return _inspect(path, metric) if kind == "inspect" else _lm_eval(path, metric)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a log. Copy it again.") from None
    except (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{path} is not a whole log ({type(error).__name__}: {error}). Copy it again."
        ) from None


def sample_files(results: Path) -> list[Path]:
    date = results.stem.removeprefix("results_")
    files = sorted(it for it in results.parent.glob("samples_*.jsonl") if it.stem.endswith(date))
    if not files:
        raise InputError(f"{results} has no samples beside it. Run lm_eval with --log_samples.")
    return files


def _inspect(path: Path, metric: str | None) -> Log:
    header, samples = _eval_archive(path) if path.suffix == ".eval" else _eval_json(path)
    spec = header["eval"]
    rows, scores = {}, {}
    for sample in samples:
        key, error = (str(sample["id"]), sample.get("epoch", 1)), sample.get("error")
        usage = (sample.get("model_usage") or {}).values()
        rows[key] = {
            "question": _inspect_question(sample),
            "target": digest(sample.get("target")),
            "tokens": sum(it["total_tokens"] for it in usage) if usage else None,
            "error": redact_error(str(error["message"] if isinstance(error, dict) else error))[:200]
            if error
            else None,
            **_inspect_doubts(sample),
        }
        scores[key] = dict(_flatten(sample.get("scores") or {}))
    if not any(scores.values()):
        raise InputError(f"{path} has no scored sample. Score it first, with: inspect score")
    for id_ in spec["dataset"].get("sample_ids") or ():
        for epoch in range(1, (spec["config"].get("epochs") or 1) + 1):
            rows.setdefault((str(id_), epoch), {"error": "The log ends before this sample."})
    reducers = spec["config"].get("epochs_reducer") or ["mean"]
    scorers = {name for it in scores.values() for name in it}
    names = {f"{name},{it}": (name, it) for name in scorers for it in reducers}
    # The mean needs no reducer, so it can be asked of any log.
    if metric and metric.endswith(",mean") and metric.removesuffix(",mean") in scorers:
        scorer, reducer = metric.removesuffix(",mean"), "mean"
    else:
        scorer, reducer = names[_choose(path, set(names), metric)]
    shared = {"executor": spec["model"], "family": spec["task"]}
    found = [{**shared, "task": id_, "repeat": epoch, **row} for (id_, epoch), row in rows.items()]
    table = pl.DataFrame(found, schema=_LOG_SCHEMA)
    # Inspect counts the score of a sample that errored, but the error may have set it.
    errored = pl.when(pl.col("error").is_not_null()).then(pl.lit("missing"))
    table = table.with_columns(doubt=pl.coalesce("doubt", errored))
    if reducer == "mean":
        values = [scores.get(key, {}).get(scorer) for key in rows]
    else:
        table, reduced = _one_row_a_sample(table), _reduced(path, header, scorer, reducer)
        values = [reduced.get(id_) for id_ in table["task"]]
    numbers = [_number(path, *pair) for pair in zip(table["task"], values, strict=True)]
    table = table.with_columns(score=pl.Series(numbers, dtype=pl.Float64))
    if header.get("results"):
        # Inspect averages the epochs that have a score. The others stay in doubt.
        lacking = pl.when(pl.col("score").is_null()).then(pl.lit("missing"))
        score = pl.col("score").fill_null(pl.col("score").mean().over("task"))
        table = table.with_columns(score, doubt=pl.coalesce(lacking, "doubt"))
    return Log(table, 0, reducer, _inspect_figure(header, scorer, reducer))


def _one_row_a_sample(epochs: pl.DataFrame) -> pl.DataFrame:
    first = pl.exclude("task", "tokens").drop_nulls().first()
    tokens = pl.when(pl.col("tokens").count() > 0).then(pl.col("tokens").sum())
    return epochs.group_by("task", maintain_order=True).agg(first, tokens).select(epochs.columns)


def _reduced(path: Path, header: _Json, scorer: str, reducer: str) -> dict[str, object]:
    """Each sample's score as Inspect stored it, since a reducer may be the user's own code."""
    stored = header.get("reductions") or (header.get("results") or {}).get("sample_reductions")
    reduced = {
        str(sample["sample_id"]): value
        for it in stored or ()
        if it.get("reducer") == reducer
        for sample in it["samples"]
        for name, value in _flatten({it["scorer"]: sample})
        if name == scorer
    }
    if not reduced:
        raise InputError(
            f"{path} ends before its epochs were reduced by {reducer}. Finish it with inspect "
            f"eval-retry, or average the epochs with --metric {scorer},mean"
        )
    return reduced


def _inspect_figure(header: _Json, scorer: str, reducer: str) -> float | None:
    for it in (header.get("results") or {}).get("scores") or ():
        is_chosen = scorer in (it["name"], f"{it.get('scorer')}/{it['name']}")
        if is_chosen and (it.get("reducer") or "mean") == reducer:
            for name in it["metrics"].keys() & {"accuracy", "mean"}:
                return score_number(it["metrics"][name]["value"])
    return None


def _inspect_question(sample: _Json) -> str | None:
    """What the user asks. A system message is left out, as that is where a skill goes."""
    if (given := sample.get("input")) is None:
        return None
    messages = [{"content": given}] if isinstance(given, str) else given
    said = _strings([it["content"] for it in messages if it.get("role") != "system"])
    stored = sample.get("attachments") or {}
    parts = [stored.get(it.removeprefix("attachment://"), it) for it in said]
    parts = [digest(it) if it.startswith("data:") else it for it in parts]
    return "\n".join([*parts, *sorted(sample.get("choices") or ())])


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, list | dict):
        for it in value.values() if isinstance(value, dict) else value:
            yield from _strings(it)
    elif value is not None:
        yield str(value)


def _inspect_doubts(sample: _Json) -> dict[str, Doubt | None]:
    """A sample's limits on messages, tokens and time are part of its task, and raise no doubt."""
    calls = [it for it in sample.get("events") or () if it.get("event") == "model"]
    doubts = [
        DOUBT_OF_A_STOP.get(choice.get("stop_reason"))
        for it in (sample, *calls)
        for choice in (it.get("output") or {}).get("choices") or ()
    ]
    doubts.append("overflow" if (sample.get("limit") or {}).get("type") == "context" else None)
    doubt = next(filter(None, doubts), None)
    replies = sum(it.get("role") == "assistant" for it in sample.get("messages") or ())
    return {"doubt_if_lost" if replies > 1 else "doubt": doubt}


def _eval_json(path: Path) -> tuple[_Json, Iterator[_Json]]:
    log = _document(path)
    return log, iter(log.get("samples") or ())


def _document(path: Path) -> Any:
    (node,) = json_nodes(str(path), read_text(path, "log", limit_mb=LIMIT_MB))
    return node.value


def _eval_archive(path: Path) -> tuple[_Json, Iterator[_Json]]:
    # Newer logs are compressed with Zstandard, which Python's own zipfile reads only from 3.14.
    from backports.zstd import zipfile

    try:
        archive = zipfile.ZipFile(io.BytesIO(read_bytes(path, "log", limit_mb=LIMIT_MB)))
    except zipfile.BadZipFile as error:
        raise ValueError(error) from None
    if any(it.file_size > LIMIT_MB * 1_000_000 for it in archive.infolist()):
        raise InputError(
            f"A part of {path} unpacks to over the limit of {LIMIT_MB} MB. Shorten it."
        )
    names = dict.fromkeys(archive.namelist())
    header = json.loads(
        archive.read("header.json" if "header.json" in names else "_journal/start.json")
    )
    if "reductions.json" in names:
        header["reductions"] = json.loads(archive.read("reductions.json"))
    return header, (json.loads(archive.read(name)) for name in names if name.startswith("samples/"))


def _flatten(scores: _Json) -> Iterator[tuple[str, object]]:
    for scorer, score in scores.items():
        if isinstance(score["value"], dict):
            yield from ((f"{scorer}/{key}", value) for key, value in score["value"].items())
        else:
            yield scorer, score["value"]


def _lm_eval(path: Path, metric: str | None) -> Log:
    name = _SAMPLES.fullmatch(path.name)
    task, results = name["task"] if name else path.stem, {}
    if name and (beside := path.with_name(f"results_{name['date']}.json")).exists():
        results = _document(beside)
    filters = [it["name"] for it in results.get("configs", {}).get(task, {}).get("filter_list", ())]
    by_metric: defaultdict[str, list[tuple[_Json, object]]] = defaultdict(list)
    seen: Counter[str] = Counter()
    nodes = json_nodes(str(path), read_text(path, "log", limit_mb=LIMIT_MB))
    for sample in (node.value for node in nodes):
        # Older versions do not list their metrics, but write them after the hashes.
        names = sample.get("metrics") or list(sample)[list(sample).index("target_hash") + 1 :]
        known = {
            "task": (id_ := str(sample["doc_id"])),
            "question": "\n".join(_strings(sample.get("doc"))) or None,
            "target": sample.get("target_hash"),
            "doubt": "cut_reply" if _fills_its_limit(sample) else None,
        }
        # Nor do they name the filter: each sample recurs, once for each, in the task's order.
        seen[id_] += 1
        unnamed = filters[seen[id_] - 1] if seen[id_] <= len(filters) else seen[id_]
        for measured in names:
            by_metric[f"{measured},{sample.get('filter', unnamed)}"].append(
                (known, sample[measured])
            )
    if not filters and set(seen.values()) == {1}:
        by_metric.update({re.sub(",1$", ",none", it): by_metric.pop(it) for it in [*by_metric]})
    chosen = _choose(path, set(by_metric), metric)
    shared = {"executor": results.get("model_name"), "family": task}
    rows = [
        {**shared, **known, "score": _number(path, known["task"], value)}
        for known, value in by_metric[chosen]
    ]
    planned = results.get("n-samples", {}).get(task, {}).get("effective", 0)
    reported = results.get("results", {}).get(task, {}).get(chosen)
    return Log(
        pl.DataFrame(rows, schema=_LOG_SCHEMA),
        max(0, planned - len(rows)),
        reported=reported if isinstance(reported, int | float) else None,
    )


def _fills_its_limit(sample: _Json) -> bool:
    """Whether a generated reply seems cut. lm_eval logs no reason, so its tokens are estimated."""
    try:
        limit = int(sample["arguments"]["gen_args_0"]["arg_1"].get("max_gen_toks", _LM_EVAL_LIMIT))
        longest = max(len(_TOKEN.findall(it)) for it in sample["resps"][0])
    except (LookupError, TypeError, AttributeError, ValueError):
        # Nothing was generated, as where choices are ranked by likelihood.
        return False
    return limit >= _LEAST_LIMIT and longest >= _NEARLY_FULL * limit


def _choose(path: Path, names: set[str], metric: str | None) -> str:
    fitting = [name for name in names if metric in (None, name, name.partition(",")[0])]
    if len(fitting) == 1:
        return fitting[0]
    problem = f"no metric {metric}" if not fitting else "several metrics"
    raise InputError(
        f"{path} has {problem}. Name one with --metric. {suggest(metric or '', names)}"
    )


def _number(path: Path, sample: str, value: object) -> float | None:
    try:
        return score_number(value)
    except ValueError:
        raise InputError(
            f"Sample {sample} of {path} scores {str(value)[:40]}, which is not a number. "
            "Choose another --metric."
        ) from None

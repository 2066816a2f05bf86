"""Reads the logs of Inspect AI and lm-evaluation-harness."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from skillrc.base.errors import InputError, suggest
from skillrc.base.files import open_text, read_bytes
from skillrc.base.hashing import digest
from skillrc.base.secrets import redact_error
from skillrc.base.tables import LIMIT_MB
from skillrc.base.text import score_number
from skillrc.store.records import DOUBT_OF_A_STOP, Doubt

_Json = dict[str, Any]

_LOG_SCHEMA = {
    **dict.fromkeys(("executor", "family", "task", "target", "error"), pl.String),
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


def read_log(path: Path, kind: str, metric: str | None) -> tuple[pl.DataFrame, int]:
    """A log's samples, and the number that are missing from it and have no known id."""
    try:
        rows, absent = _inspect(path, metric) if kind == "inspect" else _lm_eval(path, metric)
        return pl.DataFrame(rows, schema=_LOG_SCHEMA), absent
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a whole log ({type(error).__name__}: {error}). Copy it again."
        ) from None


def sample_files(results: Path) -> list[Path]:
    date = results.stem.removeprefix("results_")
    files = sorted(it for it in results.parent.glob("samples_*.jsonl") if it.stem.endswith(date))
    if not files:
        raise InputError(f"{results} has no samples beside it. Run lm_eval with --log_samples.")
    return files


def _inspect(path: Path, metric: str | None) -> tuple[list[_Json], int]:
    header, samples = _eval_archive(path) if path.suffix == ".eval" else _eval_json(path)
    spec = header["eval"]
    rows, scores = {}, {}
    for sample in samples:
        key, error = (str(sample["id"]), sample.get("epoch", 1)), sample.get("error")
        usage = (sample.get("model_usage") or {}).values()
        rows[key] = {
            "target": digest(sample.get("target")),
            "tokens": sum(it["total_tokens"] for it in usage) if usage else None,
            "error": redact_error(str(error["message"] if isinstance(error, dict) else error))[:200]
            if error
            else None,
            **_inspect_doubts(sample),
        }
        scores[key] = {} if error else dict(_flatten(sample.get("scores") or {}))
    if not any(scores.values()):
        raise InputError(f"{path} has no scored sample. Score it first, with: inspect score")
    chosen = _choose(path, {name for it in scores.values() for name in it}, metric)
    for key, row in rows.items():
        row["score"] = _number(path, key[0], scores[key].get(chosen))
    for id_ in spec["dataset"].get("sample_ids") or ():
        for epoch in range(1, (spec["config"].get("epochs") or 1) + 1):
            rows.setdefault((str(id_), epoch), {"error": "The log ends before this sample."})
    shared = {"executor": spec["model"], "family": spec["task"]}
    return [
        {**shared, "task": id_, "repeat": epoch, **row} for (id_, epoch), row in rows.items()
    ], 0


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
    with open_text(path, "log", limit_mb=LIMIT_MB) as text:
        log = json.load(text)
    return log, iter(log.get("samples") or ())


def _eval_archive(path: Path) -> tuple[_Json, Iterator[_Json]]:
    # Newer logs are compressed with Zstandard, which Python's own zipfile reads only from 3.14.
    from backports.zstd import zipfile

    try:
        archive = zipfile.ZipFile(io.BytesIO(read_bytes(path, "log", limit_mb=LIMIT_MB)))
    except zipfile.BadZipFile as error:
        raise ValueError(error) from None
    names = dict.fromkeys(archive.namelist())
    header = json.loads(
        archive.read("header.json" if "header.json" in names else "_journal/start.json")
    )
    return header, (json.loads(archive.read(name)) for name in names if name.startswith("samples/"))


def _flatten(scores: _Json) -> Iterator[tuple[str, object]]:
    for scorer, score in scores.items():
        if isinstance(score["value"], dict):
            yield from ((f"{scorer}/{key}", value) for key, value in score["value"].items())
        else:
            yield scorer, score["value"]


def _lm_eval(path: Path, metric: str | None) -> tuple[list[_Json], int]:
    name = _SAMPLES.fullmatch(path.name)
    task, results = name["task"] if name else path.stem, {}
    if name and (beside := path.with_name(f"results_{name['date']}.json")).exists():
        with open_text(beside, "log", limit_mb=LIMIT_MB) as text:
            results = json.load(text)
    by_metric: dict[str, list[tuple[_Json, object]]] = {}
    with open_text(path, "log", limit_mb=LIMIT_MB) as text:
        for sample in map(json.loads, filter(str.strip, text)):
            # Older versions do not list their metrics, but write them after the hashes.
            names = sample.get("metrics") or list(sample)[list(sample).index("target_hash") + 1 :]
            known = {
                "task": str(sample["doc_id"]),
                "target": sample.get("target_hash"),
                "doubt": "cut_reply" if _fills_its_limit(sample) else None,
            }
            for measured in names:
                row = (known, sample[measured])
                by_metric.setdefault(f"{measured},{sample.get('filter', 'none')}", []).append(row)
    shared = {"executor": results.get("model_name"), "family": task}
    rows = [
        {**shared, **known, "score": _number(path, known["task"], value)}
        for known, value in by_metric[_choose(path, set(by_metric), metric)]
    ]
    planned = results.get("n-samples", {}).get(task, {}).get("effective", 0)
    return rows, max(0, planned - len(rows))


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

"""The doubts that tables and other tools' logs give."""

import json

import pytest

from skillrc.sources.load import load
from skillrc.sources.outcomes import Reading


def doubts(source):
    outcomes = load(source, Reading())
    assert (outcomes.factor_columns, outcomes.notices) == ([], [])
    return outcomes.table["doubt"].to_list()


def table(column, *values, **fields):
    shared = {"executor": "m", "content": "none", "score": 0, **fields}
    return [{**shared, "task": n, column: it} for n, it in enumerate(values)]


@pytest.mark.parametrize(
    ("column", "meanings"),
    [
        ("doubt", {"Reading ": "reading", "odd judge": "odd judge"}),
        ("doubt", dict.fromkeys(["", "none", "NA", "FALSE", "Falsch", "0"])),
        ("Finish Reason", {"length": "cut_reply", "stop": None, "": None}),
        ("stop_reason", {"MAX_TOKENS": "cut_reply", "model_length": "overflow", "end_turn": None}),
        ("end", {"out_of_calls": "call_cap", "out_of_steps": None, "out_of_time": "time_limit"}),
        ("truncated_replies", {"1": "cut_reply", "0": None}),
        ("error", {"expected 500, got 3": "missing", "None": None}),
    ],
)
def test_a_tables_columns_give_its_doubts(column, meanings):
    assert doubts(table(column, *meanings)) == [*meanings.values()]


def test_our_own_column_is_believed_over_the_ending(tmp_path):
    outcomes = load(table("doubt", None, "reading", end="out_of_calls"), Reading())
    outcomes.table.write_csv(tmp_path / "outcomes.csv", separator=";")
    assert doubts(tmp_path / "outcomes.csv") == [None, "reading"]


def test_an_inspect_sample_that_was_cut_is_in_doubt(tmp_path):
    def sample(value, *stops, **fields):
        outputs = [{"choices": [{"stop_reason": it}]} for it in stops]
        return fields | {
            "scores": {"match": {"value": value}},
            "output": outputs[-1],
            "events": [{"event": "model", "output": it} for it in outputs],
            "messages": [{"role": "assistant"} for _ in stops],
        }

    cases = [
        (sample("I", "stop"), None),
        (sample("C", "max_tokens"), "cut_reply"),
        (sample("I", "max_tokens", "stop"), "cut_reply"),
        (sample("C", "max_tokens", "stop"), None),
        (sample("I", "tool_calls", "model_length"), "overflow"),
        (sample("I", "tool_calls", limit={"type": "context"}), "overflow"),
        (sample("I", "tool_calls", limit={"type": "message"}), None),
    ]
    spec = {"run_id": "r", "task": "qa", "model": "m", "dataset": {}, "config": {}}
    samples = [it | {"id": n} for n, (it, _) in enumerate(cases)]
    (log := tmp_path / "log.json").write_text(json.dumps({"eval": spec, "samples": samples}))
    assert doubts(f"none={log}") == [doubt for _, doubt in cases]


def test_an_lm_eval_reply_that_fills_its_limit_is_in_doubt(tmp_path):
    calls = [
        ({"max_gen_toks": 64}, "so " * 64),
        ({"max_gen_toks": 64}, "so " * 40),
        ({"until": ["\n"]}, "so " * 256),
        ({"max_gen_toks": 1}, "B"),
        (" Paris", ["-1.5", "False"]),
    ]
    lines = (
        {"doc_id": n, "filtered_resps": [], "metrics": ["acc"], "acc": 0, "resps": [[reply]]}
        | {"arguments": {"gen_args_0": {"arg_0": "Q", "arg_1": settings}}}
        for n, (settings, reply) in enumerate(calls)
    )
    (log := tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert doubts(f"m:none={log}") == ["cut_reply", None, "cut_reply", None, None]

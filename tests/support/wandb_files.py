"""Reads an offline W&B run, which is a LevelDB log of protobuf records."""

import json
import struct

_BLOCK, _FILE_HEADER, _RECORD_HEADER = 32768, 7, 7


def _records(raw):
    position, pending = _FILE_HEADER, b""
    while position + _RECORD_HEADER <= len(raw):
        if (room := _BLOCK - position % _BLOCK) < _RECORD_HEADER:
            position += room
            continue
        _, length, kind = struct.unpack_from("<IHB", raw, position)
        position += _RECORD_HEADER + length
        pending += raw[position - length : position]
        if kind in (1, 4):
            yield pending
            pending = b""


def read_run(path):
    from wandb.proto.wandb_internal_pb2 import Record

    def values(items):
        return {
            item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items
        }

    run = {"summary": {}, "history": []}
    for record in map(Record.FromString, _records(path.read_bytes())):
        if record.HasField("run"):
            run |= {"id": record.run.run_id, "group": record.run.run_group}
            run |= {"config": values(record.run.config.update), "tags": list(record.run.tags)}
        elif record.HasField("summary"):
            run["summary"] |= values(record.summary.update)
        elif record.HasField("history"):
            run["history"].append(values(record.history.item))
        elif record.HasField("exit"):
            run["exit_code"] = record.exit.exit_code
    return run

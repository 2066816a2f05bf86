"""Stands in for W&B on loopback: as much of its API as the real client uses for us."""

import base64
import gzip
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import quote, unquote

KEY = "0123456789abcdef" * 2 + "fedcba98"
ENTITY = "lab"
_FILTERS = {"group": "groupName", "jobType": "jobType"}


class RefusalError(Exception):
    """With a status and a message."""


@dataclass
class Run:
    entity: str
    project: str
    id: str
    fields: dict = field(default_factory=dict)
    state: str = "running"
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    files: dict = field(default_factory=dict)

    @property
    def path(self):
        return f"{self.entity}/{self.project}/{self.id}"

    @property
    def config(self):
        return {k: v["value"] for k, v in json.loads(self.fields.get("config", "{}")).items()}

    def table(self, name):
        table = json.loads(self.files[self.summary[name]["path"]])
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]

    def node(self):
        return {
            "id": self.path,
            "name": self.id,
            "projectId": "1",
            "state": self.state,
            "displayName": self.fields.get("displayName"),
            "group": self.fields.get("groupName"),
            "jobType": self.fields.get("jobType"),
            "tags": self.fields.get("tags", []),
            "config": self.fields.get("config", "{}"),
            "summaryMetrics": json.dumps(self.summary),
            "historyLineCount": len(self.history),
            "historyTail": json.dumps([json.dumps(row) for row in self.history[-1:]]),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
            "wandbConfig": '{"t": {}}',
            "project": {
                "id": "1",
                "name": self.project,
                "entity": {"id": "1", "name": self.entity},
            },
        }


class WandbServer:
    """`intercept(operation)` may raise a `RefusalError`, or call `hang`."""

    def __init__(self):
        self.runs, self.artifacts, self.deleted = {}, {}, set()
        self.views, self.operations, self.received = [], [], []
        self.intercept = lambda operation: None
        self._closing, self._lock = threading.Event(), threading.Lock()

    @contextmanager
    def serving(self):
        """With the environment logged in to it."""
        with _Http(("127.0.0.1", 0), _Handler) as http:
            http.stand_in, self.url = self, f"http://127.0.0.1:{http.server_port}"
            threading.Thread(target=http.serve_forever, args=[0.02], daemon=True).start()
            try:
                with mock.patch.dict(os.environ, WANDB_BASE_URL=self.url, WANDB_API_KEY=KEY):
                    yield self
            finally:
                self._closing.set()
                http.shutdown()

    def hang(self, _operation=None):
        self._closing.wait()

    def cells(self):
        return [run for run in [*self.runs.values()] if run.fields["jobType"] == "cell"]

    def analysis(self):
        (run,) = (run for run in self.runs.values() if run.fields["jobType"] == "analysis")
        return run

    def delete(self, run):
        self.deleted.add(self.runs.pop(run.path).path)

    def answer(self, method, path, authorization, body):
        self.received.append(path.encode() + body)
        kind, _, rest = unquote(path).lstrip("/").partition("/")
        if method != "PUT" and authorization != f"Basic {_base64(f'api:{KEY}'.encode())}":
            raise RefusalError(401, "user is not logged in")
        operation, arguments = f"{method.lower()}_{kind}", (rest, body)
        if kind == "graphql":
            request = json.loads(body)
            name = re.search(r"(?:query|mutation) (\w+)", request["query"])[1]
            operation = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
            arguments = (request.get("variables") or {},)
        self.operations.append(operation)
        self.intercept(operation)
        with self._lock:
            # To a question about a feature, no answer means that the server lacks it.
            result = getattr(self, f"_{operation}", lambda *_: {})(*arguments)
        if isinstance(result, bytes):
            return result
        return json.dumps({"data": result} if kind == "graphql" else result).encode()

    def _viewer(self, _):
        user = {"id": "1", "entity": ENTITY, "username": ENTITY, "flags": "{}"}
        return {"viewer": {**user, "teams": {"edges": []}}}

    _get_default_entity = _viewer

    def _server_features_query(self, _):
        return {"serverInfo": {"features": []}}

    def _run_resume_status(self, given):
        run = self.runs.get(f"{given.get('entity') or ENTITY}/{given['project']}/{given['name']}")
        return {"model": {"id": "1", "name": given["project"], "bucket": run and run.node()}}

    def _upsert_bucket(self, given):
        given = {name: value for name, value in given.items() if value is not None}
        if not (run := self.runs.get(given.get("id"))):
            run = Run(given.get("entity") or ENTITY, given["project"], given["name"])
        if run.path in self.deleted:
            raise RefusalError(409, f"run {run.id} was previously created and deleted")
        run = self.runs.setdefault(run.path, run)
        run.fields |= given
        if "jobType" in given:
            run.state = "running"
        return {"upsertBucket": {"bucket": run.node(), "inserted": True}}

    def _post_files(self, path, body):
        run, sent = self.runs[path.removesuffix("/file_stream")], json.loads(body)
        files = sent.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            start, rows = history["offset"], [*map(json.loads, history["content"])]
            run.history[start : start + len(rows)] = rows
        if summary := files.get("wandb-summary.json"):
            run.summary = json.loads(summary["content"][-1])
        if sent.get("complete"):
            run.state = "failed" if sent.get("exitcode") else "finished"
        return {"exitcode": None, "limits": {}}

    def _create_run_files(self, given):
        path = f"{given['entity']}/{given['project']}/{given['run']}"
        files = [{"name": it, "uploadUrl": self._url("run", path, it)} for it in given["files"]]
        return {"createRunFiles": {"runID": path, "uploadHeaders": [], "files": files}}

    def _put_run(self, path, body):
        *run, name = path.split("/", 3)
        self.runs["/".join(run)].files[name] = body
        return b""

    def _get_run(self, path, _):
        *run, name = path.split("/", 3)
        return self.runs["/".join(run)].files[name]

    def _runs(self, given):
        place = (given["entity"], given["project"])
        runs = [run for run in self.runs.values() if (run.entity, run.project) == place]
        if not runs:
            return {"project": None}
        for name, value in json.loads(given["filters"]).items():
            runs = [run for run in runs if run.fields.get(_FILTERS[name]) == value]
        start = int(given.get("cursor") or 0)
        end = start + min(given["perPage"], 100)
        edges = [{"node": it.node(), "cursor": str(n)} for n, it in enumerate(runs, 1)][start:end]
        page = {"edges": edges, "pageInfo": {"hasNextPage": end < len(runs)}}
        return {"project": {"runCount": len(runs), "runs": page}}

    def _run_files(self, given):
        run, edges = self.runs[f"{given['entity']}/{given['project']}/{given['name']}"], []
        for name in given["fileNames"]:
            size, url = len(run.files.get(name, b"")), self._url("run", run.path, name)
            edges.append({"node": {"name": name, "sizeBytes": size, "url": url}, "cursor": name})
        files = {"edges": edges, "pageInfo": {"hasNextPage": False}}
        return {"project": {"run": {"fileCount": len(run.files), "files": files}}}

    def _artifact_type(self, _):
        return {"project": None}

    def _create_artifact(self, given):
        given = given["input"]
        name = hashlib.sha1(f"{given['artifactCollectionName']}{given['digest']}".encode())
        fresh = {**given, "id": name.hexdigest(), "state": "PENDING", "files": {}}
        artifact = self.artifacts.setdefault(fresh["id"], fresh)
        artifact.setdefault("clients", []).append(given["clientID"])
        shown = {"id": artifact["id"], "state": artifact["state"], "artifactSequence": {}}
        return {"createArtifact": {"artifact": shown}}

    def _client_idmapping(self, given):
        (found,) = (k for k, it in self.artifacts.items() if given["clientID"] in it["clients"])
        return {"clientIDMapping": {"serverID": found}}

    def _create_artifact_manifest(self, given):
        url = self._url("artifact", given["artifactID"], given["name"])
        file = {"id": "1", "uploadUrl": url, "uploadHeaders": []}
        return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}

    def _create_artifact_files(self, given):
        nodes = [
            {
                "uploadUrl": self._url("artifact", it["artifactID"], it["name"]),
                "uploadHeaders": [],
                "artifact": {"id": it["artifactID"]},
            }
            for it in given["input"]["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": {"edges": [{"node": it} for it in nodes]}}}

    def _put_artifact(self, path, body):
        artifact, name = path.split("/", 1)
        self.artifacts[artifact]["files"][name] = body
        return b""

    def _commit_artifact(self, given):
        self.artifacts[given["artifactID"]]["state"] = "COMMITTED"
        return {"commitArtifact": {"artifact": {"id": given["artifactID"], "digest": ""}}}

    def _upsert_view2(self, given):
        self.views.append(given)
        return {"upsertView": {"view": {"id": "1", "name": given["name"]}, "inserted": True}}

    def _url(self, *steps):
        return f"{self.url}/{quote('/'.join(steps))}"


def _base64(raw):
    return base64.b64encode(raw).decode()


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        try:
            request = (self.command, self.path, self.headers.get("Authorization"), body)
            status, reply = 200, self.server.stand_in.answer(*request)
        except RefusalError as refusal:
            status, message = refusal.args
            reply = json.dumps({"errors": [{"message": message}]}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = _respond

    def log_message(self, *_):
        pass

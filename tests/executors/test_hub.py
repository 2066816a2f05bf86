import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

HELD, NEWEST = "a" * 40, "b" * 40
FILES = {"config.json": b"{}", "model.safetensors": b"weights"}
FETCH = "from skillrc.executors.hub import download_model as it; print(it('lab/tiny', None))"


class LaggingMirror(BaseHTTPRequestHandler):
    """Names the newest commit as the model's, and has only an older one."""

    def do_GET(self):
        listing = [{"type": "file", "path": k, "size": len(v), "oid": k} for k, v in FILES.items()]
        info = {"id": "lab/tiny", "siblings": [{"rfilename": it} for it in FILES]}
        answers = {
            "/api/models/lab/tiny/revision/main": {**info, "sha": NEWEST},
            f"/api/models/lab/tiny/revision/{HELD}": {**info, "sha": HELD},
            f"/api/models/lab/tiny/tree/{HELD}": listing,
        }
        bodies = {path: json.dumps(answer).encode() for path, answer in answers.items()}
        for revision in ("main", HELD):
            bodies |= {f"/lab/tiny/resolve/{revision}/{k}": v for k, v in FILES.items()}
        body = bodies.get(urlsplit(self.path).path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", HELD)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), LaggingMirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_mirror_that_lags_gives_its_own_commit_which_then_opens_offline(mirror, tmp_path):
    env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
    env.update(HF_ENDPOINT=mirror, HF_HOME=str(tmp_path))
    for offline in "01":
        printed = subprocess.check_output(
            [sys.executable, "-c", FETCH], env={**env, "HF_HUB_OFFLINE": offline}, text=True
        )
        folder = Path(printed.strip())
        assert folder.name == HELD
        assert {it.name: it.read_bytes() for it in folder.iterdir()} == FILES

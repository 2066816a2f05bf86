"""A stand-in for `vllm serve`, with a child process as vLLM has.

python -m tests.support.serve PORT FOLDER [DELAY]

It notes its processes and each call in FOLDER, and dies if a file named `die` appears there.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.server import Server, failure

if __name__ == "__main__":
    port, folder = int(sys.argv[1]), Path(sys.argv[2])
    key = os.environ["STAND_IN_API_KEY"]
    child = subprocess.Popen(["sleep", "600"])
    with (folder / "processes").open("a") as file:
        print(os.getpid(), child.pid, file=file)
    (folder / "key").write_text(key)
    (folder / "gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
    print(f"Loading, with the key {key}")
    server = Server(port=port)
    server.delay = float([*sys.argv, 0][3])

    def admit(body):
        with (folder / "calls").open("a") as calls:
            calls.write(".")
        known = server.headers[-1].get("Authorization") == f"Bearer {key}"
        return None if known else failure(401, "Unauthorized")

    server.intercept = admit
    if not (folder / "die").exists():
        server.__enter__()
    while not (folder / "die").exists():
        time.sleep(0.02)
    print("CUDA out of memory")
    os._exit(3)

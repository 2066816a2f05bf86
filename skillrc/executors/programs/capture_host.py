"""Starts an agent program against a server of its own, and prints its first request to a model.

    python -c SOURCE OUTPUT PROGRAM [ARGUMENT ...]

It runs in a sandbox without a network, and so imports nothing of skillrc's. Where there is no
sandbox, the program has no key or login, and its proxy is this server, which forwards nothing.
"""

import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_KEY = "no-key-is-needed-here"
_OF_A_PROVIDER = re.compile(
    r"(ANTHROPIC|CLAUDE_CODE_USE|OPENAI|AZURE|AWS|GOOGLE)_.*|.*_(PROXY|KEY|TOKEN)"
    r"|CLAUDE_CONFIG_DIR|CODEX_HOME|GEMINI_CLI_HOME|XDG_CONFIG_HOME",
    re.IGNORECASE,
)
# Requests for a title or a choice of model offer no tools.
_OFFERS_TOOLS = re.compile(rb'"tools":\s*\[\s*\{')


def _redirection(output: str, url: str) -> tuple[dict[str, str], list[str]]:
    """The variables and the last arguments that send a program's requests to `url`."""
    if output == "codex":
        provider = f'{{name="capture",base_url="{url}"}}'
        return {}, [
            f"--config=model_providers.capture={provider}",
            "--config=model_provider=capture",
        ]
    if output == "gemini_cli":
        # With an address, it takes a key only if its settings say so.
        settings = Path.home() / ".gemini/settings.json"
        if not os.path.lexists(settings):
            settings.parent.mkdir(exist_ok=True)
            settings.write_text('{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": _KEY}, []
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": _KEY,
        # Or a settings file could name another provider.
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }, []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if _OFFERS_TOOLS.search(body):
            sys.stdout.buffer.write(body)
            sys.stdout.buffer.flush()
            # The keeper ends the program.
            os._exit(0)
        self.send_error(400)

    def log_message(self, *_: object) -> None:
        pass


def main(output: str, *command: str) -> None:
    # Where the sandbox has it too.
    os.environ["HOME"] = str(Path.cwd().with_name("home"))
    Path.home().mkdir(exist_ok=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    variables, arguments = _redirection(output, url)
    proxies = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": "127.0.0.1"}
    variables |= proxies | {name.upper(): it for name, it in proxies.items()}
    kept = {name: it for name, it in os.environ.items() if not _OF_A_PROVIDER.fullmatch(name)}
    subprocess.run([*command, *arguments], env=kept | variables, stdout=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])

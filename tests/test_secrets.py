"""No form of a secret reaches a file or a message, and other text stays as it is."""

import base64
import html
import json
import logging
import os
import re
import shutil
import string
from unittest.mock import patch
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from skillrc.base.console import reporting_bad_input
from skillrc.base.secrets import redact, redact_error
from skillrc.cli.app import app
from skillrc.launchers import job
from skillrc.store.folder import StudyFolder
from tests.support.server import failure, is_probe
from tests.support.studies import GPT, ROOT
from tests.support.wandb_server import WandbServer

KEY = "sk-proj-Zq81LmXv0TbR4nWc7YhK2dFs9GjP"


def b64(text):
    return base64.b64encode(text.encode()).decode()


ENCODINGS = [
    str,
    b64,
    lambda it: b64(f"a{it}"),
    lambda it: b64(f"Bearer: {it}!"),
    lambda it: base64.urlsafe_b64encode(f"me:{it}".encode()).decode(),
    lambda it: quote(b64(it), safe=""),
    lambda it: b64(it).replace("/", "\\/"),
    lambda it: quote(it, safe=""),
    lambda it: quote(quote(it)),
    quote_plus,
    lambda it: json.dumps(it)[1:-1],
    lambda it: json.dumps(json.dumps(it))[3:-3],
    lambda it: repr(it)[1:-1],
    lambda it: ascii(it)[1:-1],
    lambda it: repr(it.encode())[2:-1],
    html.escape,
    lambda it: it.encode().hex(),
    lambda it: it.encode().hex().upper(),
]


@settings(max_examples=40)
@given(st.text(string.ascii_letters + string.punctuation + "é🙂 ", min_size=4, max_size=12))
def test_a_key_is_hidden_however_it_is_encoded(middle):
    key = f"k7{middle}Z9"
    with patch.dict(os.environ, SOME_API_KEY=key):
        for encode in ENCODINGS:
            hidden = redact(f"got {encode(key)} here")
            assert re.fullmatch(r"got \*\*\*(%3D)*(%2[BF]\w*)* here", hidden), (encode(key), hidden)


@pytest.mark.parametrize(
    "name", ["A_BASE_URL", "AZURE_ENDPOINT", "https_proxy", "SKILLRC_SECRET_7"]
)
@pytest.mark.parametrize("login", ["alice:p%40ss%2Fword", "bob:pw", "a:b", "just-a-token:"])
def test_the_login_in_an_address_is_hidden(monkeypatch, name, login):
    url, sent = f"http://{login}@127.0.0.1:1/v1", login.replace("%40", "@").replace("%2F", "/")
    text = f"Unknown: Basic {b64(sent)}, at http://127.0.0.1:1/v1"
    assert redact(text, "", url) == "Unknown: Basic ***, at http://127.0.0.1:1/v1"
    assert redact(text) == text
    monkeypatch.setenv(name, url)
    assert redact(text) == "Unknown: Basic ***, at http://127.0.0.1:1/v1"


@pytest.mark.parametrize("encode", ENCODINGS)
def test_a_basic_header_is_hidden_however_it_is_encoded_again(encode):
    sent = encode(b64("alice:secret-word"))
    assert sent[8:20] not in redact(sent, "http://alice:secret-word@127.0.0.1:1/v1")


@pytest.mark.parametrize(
    "left",
    [KEY[:20], KEY[-10:], f"{KEY[:10]}{'*' * 20}{KEY[-4:]}", f"...{KEY[-4:]}", b64(KEY)[:22]],
)
def test_a_key_that_was_cut_or_masked_is_hidden(monkeypatch, left):
    assert re.fullmatch(r"bad (sk-|s)?\*\*\* here", redact(f"bad {left} here", KEY))
    monkeypatch.setenv("OTHER_API_KEY", KEY)
    assert re.fullmatch(r"bad (sk-|s)?\*\*\* here", redact_error(f"bad {left} here"))


@pytest.mark.parametrize(
    ("echo", "value"),
    [
        ("Authorization: Basic {}", "YTpi"),
        ("authorization={}; path=/", "hunter"),
        ('{{"Authorization": "Bearer {}"}}', "lowercase"),
        ('{{\\"Proxy-Authorization\\": [\\"Basic {}\\"]}}', "dXNlcjpwdw=="),
        ("[(b'x-api-key', b'{}')]", "plain"),
        ("&quot;X-Api-Key&quot;: &quot;{}&quot;", "plain"),
        ("Bearer {} is not valid.", "t0ken.with.dots"),
        ("Basic {}.", "YWxpY2U6c2Vj"),
        ("No such login: {}", b64("alice:secret-word")),
        ("GET /v1?alt=json&key={}&b=1", "Ab12"),
        ("Incorrect API key provided: {}.", "sk-proj-********9GjP"),
        ("User {} may not.", "AKIAIOSFODNN7EXAMPLE"),
        ("SignedHeaders=host, Signature={}", "5d672d79c15b13162d9279b0855cfba6"),
        ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
    ],
)
def test_an_unknown_credential_is_hidden_in_errors_alone(echo, value):
    text = echo.format(value)
    assert redact_error(text) == echo.format("***") == redact_error(redact_error(text))
    assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "Basic authentication is required. The Bearer token is missing.",
        "Check the key in OPENAI_API_KEY, or set executor.api_key=KEY or executor.max_tokens=256.",
        "Episode 4bbe438a0396aa7cfe4648b2-0 of task-pick_and_place_simple-Mug-None-Shelf-308...",
        "The api-version 2024-10-21 is not needed for local models.",
    ],
)
def test_an_error_without_a_secret_stays_readable(monkeypatch, text):
    monkeypatch.setenv("LOCAL_API_KEY", "not-needed-for-local")
    monkeypatch.setenv("AZURE_ENDPOINT", "http://127.0.0.1:1/v1?api-version=2024-10-21")
    assert redact_error(text) == text


@given(st.lists(st.sampled_from(["Authorization: Bearer ", "sk-proj-", "...", "***", "postgres"])))
def test_a_prompt_without_a_secret_keeps_its_hash(words):
    with patch.dict(os.environ, SOME_API_KEY=KEY, DB_URI="db://me:postgres@127.0.0.1:1"):
        assert redact("".join(words)) == "".join(words)


def test_a_crash_and_a_librarys_log_show_no_key(monkeypatch, tmp_path, capsys, caplog):
    def crash(*_):
        try:
            raise ValueError(f"Authorization: Bearer {KEY}")
        except ValueError:
            logging.getLogger("library").exception("Sent %s", KEY)
            raise

    monkeypatch.setattr(job, "_work", crash)
    with pytest.raises(RuntimeError, match=r"ValueError: Authorization: Bearer \*\*\*$"):
        job.play_role(StudyFolder(tmp_path), 1, "0", None)
    with pytest.raises(SystemExit, match="1"), reporting_bad_input():
        crash()
    shown = [capsys.readouterr().err, caplog.text, (tmp_path / "launches/0001.ended-0").read_text()]
    assert all("ValueError" in it and KEY not in it for it in shown)


def test_an_error_that_was_stored_with_a_login_is_shown_without_it(tmp_path):
    stored = ROOT / "tests/fixtures/format-1/audit/outputs/tasks-simulated-1914f9"
    study, login = shutil.copytree(stored, tmp_path / "study"), b64("alice:old-password")
    log = next(study.glob("episodes/*"))
    first, *rest = log.read_text().splitlines(keepends=True)
    error = f"It answered 400: bad header Basic {login}."
    failed = json.loads(first) | {"end": "unfinished", "score": None, "error": error}
    log.write_text("".join([json.dumps(failed) + "\n", *rest]))
    table = tmp_path / "outcomes.csv"
    rows = (f"m,{n},{arm},{n % 2},\n" for n in range(6) for arm in ("none", "true"))
    table.write_text(
        "".join(["executor,task,content,score,error\n", *rows, f"m,7,true,,{error}\n"])
    )
    for command, source in (("gate", study), ("status", study), ("gate", table)):
        shown = CliRunner().invoke(app, [command, str(source)], catch_exceptions=False).output
        assert "bad header Basic" in shown
        assert login[:12] not in shown


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["Bearer", "Basic"])
def test_a_server_that_echoes_the_header_leaks_it_nowhere(studies, server, scheme):
    secret = token = os.environ["OPENAI_API_KEY"] = KEY
    if scheme == "Basic":
        secret = "s3cret/Pa55+word"
        token, login = b64(f"alice:{secret}"), f"//alice:{quote(secret, safe='')}@"
        os.environ["OPENAI_BASE_URL"] = server.url.replace("//", login)
    failures = iter([500, 400, 400, 401])

    def echo(body):
        if is_probe(body) or len(server.calls) < 12:
            return None
        header = server.headers[-1]["Authorization"]
        forms = f"{header} ({token[:-5]}, {quote(token, safe='')}, {b64(header)}, {secret})"
        return failure(next(failures, 401), f"Echo: {forms}")

    server.intercept = echo
    with WandbServer().serving() as wandb:
        small = ("content=none,true", "tasks=6", "demo_pair=01", "concurrency=1")
        launched = studies.launch(*GPT, *small, "wandb.mode=online")
    shown = [launched.stdout, launched.stderr]
    for command in ("gate", "status"):
        shown.append(CliRunner().invoke(app, [command, str(studies.folder.path)]).output)
    files = {it: it.read_bytes() for it in studies.output_dir.rglob("*") if it.is_file()}
    assert server.headers[-1]["Authorization"] == f"{scheme} {token}"
    assert all(f"Echo: {scheme}" in it for it in shown[1:])
    assert f"Echo: {scheme}".encode() in files[studies.folder.path / "report.html"]
    assert wandb.analysis().summary
    everything = {**files, "W&B": b"".join(wandb.received), "messages": "".join(shown).encode()}
    for form in (secret[-9:], token[8:20], b64(f"{scheme} {token}")[16:28]):
        assert [place for place, data in everything.items() if form.encode() in data] == []

"""Keeps keys out of files.

Hydra, submitit and the study folder all write settings down. So a secret is swapped for a handle
as soon as it is seen, and reaches the jobs through the environment, which they inherit.
"""

import base64
import logging
import os
import re
import string
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from html.entities import codepoint2name
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from skillrc.base.errors import InputError

_HANDLE_PREFIX = "SKILLRC_SECRET_"
_SECRET_NAME = re.compile(
    r"(^|[._-])(api[_-]?key|(?<!eos_|bos_|pad_)token|password|secret|authorization)$", re.I
)
# Such as AWS_SECRET_ACCESS_KEY, but SORT_KEY too, so the value must look like a key.
_KEY_NAME = re.compile(r"_KEY$|(^|_)(API_?KEY|TOKEN|SECRET)_\d+$|_BEARER_TOKEN_", re.I)
_SHORTEST_KEY = 20
# Wider than those: to withhold a harmless variable costs little.
_MAYBE_SECRET = re.compile(
    r"(^|_)(\w*KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH)(_|$)", re.I
)
_URL_WITH_CREDENTIALS = re.compile(r"https?://([^/\s]*@|\S*\?)", re.I)
_ASSIGNMENT = re.compile(r"(?<![\w-])(?=(--[\w-]+(?=[ =])|\w+(?==))[ =]['\"]?(\S+))")
# Shorter values are placeholders such as EMPTY; hiding them would garble ordinary words.
_SHORTEST_SECRET = 6
_ADDRESS_NAME = re.compile(r"(^|_)(URL|URI|ENDPOINT|PROXY|API_BASE)(_|$)", re.I)
_SECRET_PARAMETER = re.compile(r"key|token|secret|pass|sig|auth|code|credential", re.I)
_BASE64_DIGITS = string.ascii_letters + string.digits + "+/_-"
# So many characters in a row are a piece of a key, and no chance likeness.
_SHORTEST_PIECE = 8
_MASKED = re.compile(r"(?<![\w-])([\w-]*?)(?:[*•]{2,}|\.{3,}|…|[xX]{4,})[*•.…]*([\w-]*)")

# What may stand around a header's name and value, once a server has quoted or escaped them.
_GAP = r"(?:[\s\"'\[\\]|\bb(?=['\"])|&(?:quot|apos|#3[49]|#x2[27]);|%2[027]){0,12}"
_IS = rf"{_GAP}(?:=>|[:=]|%3[AD]|(?<=[\"']),){_GAP}"
_VALUE = r"(?P<value>(?:[^\s\"'<>,;&\\)\]}]|\\+[/u]|&#?\w+;(?<!&quot;))+(?<!\.))"
_SCHEME = r"(?:Bearer|Basic|Token|Api-?Key|Key|Negotiate|NTLM|Digest|AWS4-[\w-]+)(?:\s+|%20|\+)"
_ECHOED_HEADER = re.compile(
    rf"(?:authorization|x[-_](?:goog[-_])?api[-_]key|security[-_]token){_IS}(?:{_SCHEME})?{_VALUE}",
    re.I,
)
_LABELLED = re.compile(
    r"(?:\b(?:Bearer|Basic)(?:\s+|%20|\+)"
    r"|(?:api[-_ ]?key(?: provided)?|access_?key|token|secret|password|signature|credential"
    rf"|[?&](?:key|sig|code)){_IS}){_VALUE}",
    re.I,
)
_PLAIN_WORD = re.compile(r"[`(]?([A-Z]?[a-z_-]*|[A-Z_]+|\d{1,7}|realm=.*)[`:]?")
_VENDORS_KEY = re.compile(
    r"(?<![\w-])(?:(?:AKIA|ASIA)[A-Z0-9]{12,}|(?:ABSK|bedrock-api-key-)[\w+/=]{16,}|AIza[\w-]{16,}"
    r"|(?:hf|gsk|gh[pousr])_[A-Za-z0-9]{20,}|eyJ[\w-]{8,}\.[\w.-]{8,}"
    r"|(?:sk|xai)-(?:[\w-]{16,}|[\w-]*[*•.…]{3,}[\w-]+))"
)
_BASE64_WORD = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{11,}={0,2}")
_LOGIN = re.compile(rb"[\w.@+-]{2,}:[!-~]{4,}")


def is_secret(name: str, value: str) -> bool:
    if value in ("", "null", "{key}") or value.startswith((_HANDLE_PREFIX, "${")):
        return False
    return _names_a_secret(name, value) or bool(_URL_WITH_CREDENTIALS.match(value))


def _names_a_secret(name: str, value: object) -> bool:
    if _SECRET_NAME.search(name):
        return True
    if not (isinstance(value, str) and len(value) >= _SHORTEST_KEY and _KEY_NAME.search(name)):
        return False
    return not (value.startswith("~") or os.path.lexists(value))


def confirm_no_secret_in(commands: Iterable[str], setting: str) -> None:
    """Refuses commands that hold a secret, since commands are stored as they are."""
    for name, value in _ASSIGNMENT.findall(" ".join(commands)):
        if is_secret(name, value) and not value.startswith(("$", "`")):
            raise InputError(
                f"{setting} holds a secret, which would be stored. Export it in your shell, from "
                "where jobs and servers inherit it."
            )


def conceal(settings: Any, name: str = "") -> Any:
    """`settings` with a handle in place of every secret."""
    if isinstance(settings, dict):
        return {key: conceal(value, str(key)) for key, value in settings.items()}
    if not isinstance(settings, str) or not is_secret(name, settings):
        return settings
    number = 0
    while os.environ.setdefault(f"{_HANDLE_PREFIX}{number}", settings) != settings:
        number += 1
    return f"{_HANDLE_PREFIX}{number}"


def reveal(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {key: reveal(value) for key, value in settings.items()}
    if isinstance(settings, str) and settings.startswith(_HANDLE_PREFIX):
        return os.environ[settings]
    return settings


def holds_a_handle(settings: Any) -> bool:
    """Whether stored settings refer to a secret, which this process then does not have."""
    return _HANDLE_PREFIX in str(settings)


def without_secrets(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    kept = (key for key in settings if not _names_a_secret(key, settings[key]))
    return {key: without_secrets(settings[key]) for key in kept}


def without_credentials(env: Mapping[str, str]) -> dict[str, str]:
    """The environment for code that a model wrote."""
    private = {it for it in env if _MAYBE_SECRET.search(it) or is_secret(it, env[it])}
    private |= {it for it in env if re.search(r"://[^/\s]*@", env[it])}
    return {name: value for name, value in env.items() if name not in private}


def public_url(url: str) -> str:
    """The URL without user, password, query or closing slash."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def redact(text: str, *also: str) -> str:
    """`text` without the secrets that this process knows of, plain or encoded.

    Other text stays as it is, since prompts pass through here and are then hashed into stored keys.
    `also` has the keys and URLs that were just sent, and even pieces of those are hidden.
    """
    known, sent = _known_secrets(tuple(os.environ.items()), also)
    return sent.hide_pieces(known.hide(text))


def redact_error(text: str, *also: str) -> str:
    """Like `redact`, and also hides what looks like a credential, as servers echo some."""
    return _redact_error(text, _known_secrets(tuple(os.environ.items()), also)[0])


def redact_logs() -> None:
    """Hides secrets in every later log record, since libraries log requests and tracebacks."""
    logging.setLogRecordFactory(_RedactedRecord)


class _RedactedRecord(logging.LogRecord):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.exc_info and (error := self.exc_info[1]):
            self.exc_text = redact_error("".join(traceback.format_exception(error))).rstrip()
            self.exc_info = None

    def getMessage(self) -> str:
        return redact_error(super().getMessage())


class _Secrets:
    """Some secrets, and the forms in which a text may hold them."""

    def __init__(self, values: Iterable[str], logins: Iterable[str]) -> None:
        long_enough = {it for it in values if len(it) >= _SHORTEST_SECRET}
        self._values = sorted(long_enough, key=lambda it: (-len(it), it))
        self._logins = sorted(set(logins))

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, "***")
        spans = [found.span() for form in self._escaped for found in form.finditer(text)]
        for found in (it for form in self._in_base64 for it in form.finditer(text)):
            # The digits at either end hold bits of the secret too.
            before, after = text[: found.start()], text[found.end() :]
            rest = after.lstrip(_BASE64_DIGITS).lstrip("=")
            spans.append((len(before.rstrip(_BASE64_DIGITS)), len(text) - len(rest)))
        return re.sub(r"(?<=://)[^/\s]*@", "***@", _blank(text, spans))

    def hide_pieces(self, text: str) -> str:
        """Hides what is left of a key that a server cut short, or masked in the middle."""
        if not self._values and not self._logins:
            return text
        spans = [it.span() for it in _MASKED.finditer(text) if self._has_ends(it[1], it[2])]
        for size, pieces in self._pieces.items():
            starts = (at for at in range(len(text) - size + 1) if text[at : at + size] in pieces)
            spans += [(at, at + size) for at in starts]
        return _blank(text, spans)

    def _has_ends(self, head: str, tail: str) -> bool:
        fits = (it.startswith(head) and it.endswith(tail) for it in self._values)
        return len(head + tail) >= 4 and any(fits)

    @cached_property
    def _escaped(self) -> list[re.Pattern[str]]:
        values = [*self._values, *(it for it in self._logins if _is_secret_login(it))]
        forms = [_escaped_pattern(it) for it in values if not (it.isascii() and it.isalnum())]
        for data in map(_bytes, values):
            for digits in (data.hex(), "%" + data.hex("%")):
                forms += {digits, digits.upper()}
        # Anywhere else, a very short login could be chance.
        for login in map(_bytes, self._logins):
            word = _escaped_pattern(base64.b64encode(login).decode().rstrip("="), in_base64=True)
            forms.append(rf"(?<=Basic ){word}=*")
        return [re.compile(form) for form in forms]

    @cached_property
    def _in_base64(self) -> list[re.Pattern[str]]:
        return [re.compile(_escaped_pattern(it, in_base64=True)) for it in self._base64_forms]

    @cached_property
    def _base64_forms(self) -> list[str]:
        values = (it for it in (*self._values, *self._logins) if len(it) >= _SHORTEST_SECRET)
        return [form for value in values for form in _base64_at_any_alignment(_bytes(value))]

    @cached_property
    def _pieces(self) -> dict[int, set[str]]:
        """Substrings of the secrets by length, without those that read like a plain word."""
        url_safe = [it.replace("+", "-").replace("/", "_") for it in self._base64_forms]
        forms = {
            _SHORTEST_PIECE: self._values,
            _SHORTEST_PIECE + 2: [*self._base64_forms, *url_safe],
            _SHORTEST_PIECE * 2: [*self._values, *(_bytes(it).hex() for it in self._values)],
        }
        pieces = {
            size: {it[at : at + size] for it in texts for at in range(len(it) - size + 1)}
            for size, texts in forms.items()
        }
        pieces[_SHORTEST_PIECE] = {
            it for it in pieces[_SHORTEST_PIECE] if re.search("[0-9A-Z]", it)
        }
        return pieces


@lru_cache(maxsize=16)
def _known_secrets(
    environment: tuple[tuple[str, str], ...], also: tuple[str, ...]
) -> tuple[_Secrets, _Secrets]:
    """All the secrets that this process knows, and those in `also` alone."""
    values: list[str] = []
    logins: list[str] = []

    def add_url(url: str, *, in_use: bool = True, whole_query: bool = False) -> None:
        with suppress(ValueError):
            parts = urlsplit(url if "://" in url or "@" not in url else f"//{url}")
            password = parts.password or parts.username or ""
            # The word postgres in some database's address must not change a prompt that has it.
            if in_use or not password.isalpha():
                values.extend([password, unquote(password)])
            if password:
                logins.append(unquote(f"{parts.username}:{parts.password or ''}"))
                # What is sent for a login is a secret of its own, which a server may encode again.
                values.append(base64.b64encode(_bytes(logins[-1])).decode())
            for name, value in parse_qsl(parts.query):
                if whole_query or _SECRET_PARAMETER.search(name) or len(value) >= _SHORTEST_KEY:
                    values.append(value)

    def add_key(key: str) -> None:
        values.extend([key.strip(), re.sub(rf"^{_SCHEME}", "", key.strip())])

    for secret in also:
        (add_url if re.match(r"\w+://", secret) else add_key)(secret)
    sent = _Secrets(values, logins)
    for name, value in environment:
        is_handle = name.startswith(_HANDLE_PREFIX)
        if is_handle or _ADDRESS_NAME.search(name):
            is_ours = is_handle or name.endswith("_URL")
            add_url(value.strip(), in_use=is_ours, whole_query=is_ours)
        if is_handle or _names_a_secret(name, value):
            add_key(value)
    return _Secrets(values, logins), sent


@lru_cache(maxsize=256)
def _redact_error(text: str, known: _Secrets) -> str:
    text = known.hide(text)
    spans = [it.span("value") for it in _ECHOED_HEADER.finditer(text)]
    labelled = _LABELLED.finditer(text)
    spans += [it.span("value") for it in labelled if not _PLAIN_WORD.fullmatch(it["value"])]
    spans += [it.span() for it in _VENDORS_KEY.finditer(text)]
    spans += [it.span() for it in _BASE64_WORD.finditer(text) if _is_a_login(it[0])]
    return known.hide_pieces(_blank(text, spans))


def _is_a_login(word: str) -> bool:
    digits = word.rstrip("=")
    whole = digits[: len(digits) // 4 * 4]
    return bool(_LOGIN.fullmatch(base64.b64decode(whole)))


def _is_secret_login(login: str) -> bool:
    """Whether a login is worth hiding. A name alone, as in `alice:`, is ordinary text."""
    return len(login) >= _SHORTEST_SECRET and not login.endswith(":")


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _base64_at_any_alignment(data: bytes) -> Iterator[str]:
    """The digits that depend on `data` alone, whatever was encoded before and after it."""
    for before in range(3):
        digits = base64.b64encode(bytes(before) + data).decode()
        yield digits[(8 * before + 5) // 6 : 8 * (before + len(data)) // 6]


def _escaped_pattern(text: str, *, in_base64: bool = False) -> str:
    """A pattern for `text` as it is, or as a URL, JSON, Python or HTML would write it."""

    other = {"+": "|-", "/": "|_"} if in_base64 else {" ": r"|\+", "\n": r"|\\+n"}

    def ways(mark: str) -> str:
        if mark.isascii() and mark.isalnum():
            return mark
        code, units = ord(mark), mark.encode("utf-16-be", "replace").hex(" ", 2).split()
        escapes = [
            "".join(f"%(?:25)?{byte:02x}" for byte in _bytes(mark)),
            "".join(rf"\\+x{byte:02x}" for byte in _bytes(mark)),
            "".join(rf"\\+u{unit}" for unit in units),
            rf"\\+(?:x|U0*){code:02x}",
            rf"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, 'apos')});",
        ]
        return rf"(?:(?i:{'|'.join(escapes)})|\\{{0,7}}{re.escape(mark)}{other.get(mark, '')})"

    return "".join(map(ways, text))


def _blank(text: str, spans: Iterable[tuple[int, int]]) -> str:
    kept, at = [], None
    for start, end in sorted(spans):
        if at is None or start > at:
            kept += [text[at:start], "***"]
        at = max(at or 0, end)
    return "".join([*kept, text[at:]])

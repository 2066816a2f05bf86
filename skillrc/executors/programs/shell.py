"""Reads the commands in an agent's actions, and tells whether one of them runs a given program.

Throughout, None is the answer where the line alone cannot tell.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

Words = tuple[str, ...]

CUT = "[...]"
"""What stands in an action where our limit has shortened it."""
VIEWERS = frozenset(
    "cat bat less more nl sed head tail wc ls tree stat file grep rg cd pwd test [".split()  # noqa: SIM905
)
# These run none of their arguments. A pattern is for a command's words, joined by spaces.
_INERT = re.compile(
    rf"({'|'.join(map(re.escape, VIEWERS))}|echo|printf|which|type|man|diff|cp|mv|rm|ln|mkdir|touch"
    r"|chmod|tee|sort|uniq|cut|tr|jq|pip|gh|apply_patch|py_compile|ruff|black|mypy|shellcheck"
    r"|uv pip|git(?!.* (foreach|bisect run|--exec|-x) )|find(?!.* -(exec|ok))|command -[vV]"
    r"|(ba|z|da)?sh -n|node (-c|--check)|\S+ (install|uninstall|add|remove)) .*",
    re.DOTALL,
)
_SHELLS = ("sh", "bash", "zsh", "dash")
# These run their first operand. Each has the options that take the next word as a value.
_LAUNCHERS = {
    **dict.fromkeys(("nohup", "exec", "command", "source", ".", "ruby", "perl"), ""),
    **dict.fromkeys(
        ("poetry run", "pipenv run", "pipx run", "bundle exec", "coverage run"), "--spec"
    ),
    **dict.fromkeys(("npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx"), "-p|--package"),
    **dict.fromkeys(_SHELLS, "-[a-z]*o"),
    **dict.fromkeys(
        ("uv run", "uvx"), "-[pw]|--(with|python|from|extra|group|project|directory|package)"
    ),
    "python": "-[WX]",
    "node": "-r|--(require|import)",
    "sudo": "-[ugCD]",
    "env": "-[uC]",
    "time": "-[fo]",
    "timeout": "-[ks]",
    "nice": "-n",
    "xargs": "-[adEILnPs]",
}
# The first operand of these says what they do.
_WITH_SUBCOMMANDS = {
    **dict.fromkeys(("pip", "cargo", "go", "gh", "poetry", "apt", "apt-get", "brew"), ""),
    **dict.fromkeys(("npm", "pnpm", "yarn"), "-C|--(prefix|filter|cwd)"),
    "git": "-[Cc]|--(git-dir|work-tree)",
    "uv": "--(project|directory)",
    "docker": "-[Hc]",
    "kubectl": "-n|--(namespace|context)",
}
_VALUED = _LAUNCHERS | _WITH_SUBCOMMANDS
_FLAG = re.compile(r"-[^-]*|--(no-.*|.*=.*|yes|quiet|silent|frozen|locked|isolated|offline|)")
_SETTING = re.compile(r"\w+=.*|[\d.]+[smh]?", re.DOTALL)
_UNKNOWN = re.compile(r"\$\(.*\)|`.*`|\$\{.*?\}|\$[\w@*]+")
_TOKEN = re.compile(r"""[^\s'"`(),;&|<>=\[\]\\]+""")
_QUOTED = re.compile(r"""\d*<<-?\s*['"\\]""")
_SHELL_TOOLS = ("Bash", "run_shell_command")
_TOOL = re.compile(r'([\w.-]+) (?=\{["}])|\{(?:"id": "[^"]*", )?"type": "(\w+)"')


class Command(NamedTuple):
    words: Words
    """Empty for text that may be run, and that could not be read."""
    folder: str = ""
    """Where `cd` has led."""
    text: str = ""
    """What it is given besides: its input, or a script that the agent wrote."""
    source: str = ""
    """As it is written, with its redirections."""


def tool_of(action: str) -> str | None:
    """The tool that an action calls. None for a line of shell, however it was sent."""
    found = _TOOL.match(action)
    return found[1] or found[2] if found and found[1] not in _SHELL_TOOLS else None


def script_of(action: str) -> str:
    """The line of shell in an action, without the tool call or the `bash -lc` around it."""
    action = _arguments(action).get("command", action)
    with suppress(ValueError):
        if len(words := shlex.split(action)) == 3 and _name(words[0]) in _SHELLS:
            return words[2] if re.fullmatch("-[a-z]*c", words[1]) else action
    return action


def _arguments(action: str) -> dict[str, str]:
    if found := _TOOL.match(action):
        with suppress(ValueError, AttributeError):
            return {key: str(it) for key, it in json.loads(action[found.end() :]).items()}
    return {}


def commands_of(*actions: str) -> Iterator[Command]:
    """Each command of a run. Another tool's call is a command with just the tool's name."""
    shell = _Shell()
    for action in actions:
        if tool := tool_of(action):
            given = _arguments(action)
            shell.write(given.pop("file_path", ""), "\n".join(given.values()))
            yield Command((tool,))
        else:
            # Only Claude Code's shell stays in its folder.
            folder = shell.folder * action.startswith("Bash ")
            shell = _Shell(folder, shell.written)
            yield from shell.read(script_of(action))


@dataclass
class _Shell:
    """Walks a script, and keeps what one command leaves to the next."""

    folder: str = ""
    written: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)

    def write(self, path: str, text: str) -> None:
        name = posixpath.basename(path)
        self.written[name] = f"{self.written.get(name, '')}\n{text}"

    def read(self, script: str) -> list[Command]:
        import tree_sitter_bash
        from tree_sitter import Language, Parser

        parser = Parser(Language(tree_sitter_bash.language()))
        root = parser.parse(f"{script}\n".encode(errors="replace")).root_node
        with suppress(RecursionError):
            if not (root.has_error or _is_misread(root)):
                return [*self._walk(root)]
        return [Command((), text=script)]

    def _walk(self, node: "Node", redirects: Sequence["Node"] = ()) -> Iterator[Command]:
        children, shell = node.named_children, self
        if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            yield from self._walk(body, [*children[1:], *redirects])
            children, redirects = children[1:], ()
        elif node.type in ("subshell", "command_substitution", "process_substitution"):
            shell = replace(self, variables={**self.variables})
        elif node.type == "for_statement":
            self.variables.pop(_text(children[0]), None)
        elif node.type == "heredoc_body" and not _QUOTED.match(_text(node.parent or node)):
            # The parser overlooks some of the substitutions in a here-document.
            found = re.findall(r"\$\(.*\)|`.*`", _text(node), re.DOTALL)
            yield from (Command((), text=it) for it in found)
        for child in children:
            # The parser gives a list the redirections of its last command.
            is_last = node.type != "command" and child == children[-1]
            yield from shell._walk(child, redirects if is_last else ())
        if node.type == "command":
            yield from self._command(node, [*node.children_by_field_name("redirect"), *redirects])
        elif node.type == "variable_assignment" and len(children) == 2:
            self.variables[_text(children[0])] = self._word(children[1])

    def _command(self, node: "Node", redirects: list["Node"]) -> Iterator[Command]:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        end = max(it.end_byte for it in (node, *redirects))
        redirects += [inner for it in redirects for inner in it.children_by_field_name("redirect")]
        fed, targets = "", []
        for it in redirects:
            places = it.children_by_field_name("destination")
            targets += [self._word(place) for place in places[:1] if ">" in _text(it)]
            # It also takes the arguments after a redirection for parts of that.
            parts += [*places[1:], *it.children_by_field_name("argument")]
            fed += "".join(_text(body) for body in it.children if body.type == "heredoc_body")
            fed += self._word(it.children[-1]) if it.type == "herestring_redirect" else ""
        words: Words = ()
        for it in parts:
            # The shell splits the value of a bare variable.
            is_split = (
                _text(it).startswith("$")
                and "$" not in self._word(it)
                and it.type != "ansi_c_string"
            )
            words += (*self._word(it).split(),) if is_split else (self._word(it),)
        *_, (last, _) = _launched(words or ("",))
        program, text = _name(last[0]), fed
        if program in _LAUNCHERS:
            text += _piped_to(node)
        names = map(posixpath.basename, _TOKEN.findall(f"{last[0]} {text}"))
        text += "".join(self.written.get(it, "") for it in names if it)
        yield Command(words, self.folder, text, _source(node, end))

        if program == "eval":
            yield from self.read(" ".join(last[1:]))
        elif program in _SHELLS and not _is_inert(last):
            yield from replace(self).read(_code(last, fed))
        elif program in ("cd", "pushd", "popd"):
            goal = posixpath.join(self.folder, last[-1])
            self.folder = posixpath.normpath(goal) if last[1:] and last[-1] != "-" else ""
        for path in (*targets, *last[1:] * (program == "tee")):
            self.write(path, f"{' '.join(words[1:])}\n{fed}{_piped_to(node)}")

    def _word(self, node: "Node") -> str:
        """Without its quotes. What only the shell could fill in stays as it is written."""
        text = _text(node)
        match node.type:
            case "command_name" | "concatenation":
                return "".join(map(self._word, node.children))
            case "simple_expansion" | "expansion":
                return self.variables.get(text.strip("${}"), text)
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                return text[2:-1].replace("\\n", "\n")
            case "string":
                text = re.sub(
                    r'\\(["$`\\])|\$(\w+)|\$\{(\w+)\}',
                    lambda it: it[1] or self.variables.get(it[2] or it[3], it[0]),
                    text[1:-1],
                )
            case "word":
                text = re.sub(r"\\(.)", r"\1", text)
        return text


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _source(node: "Node", end: int) -> str:
    around = node
    while around.end_byte < end and around.parent:
        around = around.parent
    start = around.start_byte
    return (around.text or b"")[node.start_byte - start : end - start].decode(errors="replace")


def _is_misread(node: "Node") -> bool:
    """Whether the parser has run two commands into one, which it does not report."""
    if node.type == "``" or (node.type == "word" and "\n" in _text(node)):
        return True
    if node.type == "command":
        raw, start = node.text or b"", node.start_byte
        pairs = zip(node.children, node.children[1:], strict=False)
        gaps = (raw[one.end_byte - start : other.start_byte - start] for one, other in pairs)
        if any(re.search(rb"(?<!\\)\n", it) for it in gaps):
            return True
    return any(map(_is_misread, node.children))


def _piped_to(node: "Node") -> str:
    """The text of the pipeline that a command is in, with its here-documents."""
    text = ""
    while node.parent and (node := node.parent):
        text = _text(node) if node.type in ("pipeline", "heredoc_redirect") else text
    return text


def _code(shell: Words, fed: str) -> str:
    """What a shell is told to run, by `-c` or on its input."""
    after = (shell[n + 1 :] for n, it in enumerate(shell) if re.fullmatch("-[a-z]*c", it))
    return next((it[0] for it in after if it), fed)


def _name(word: str) -> str:
    return re.sub(r"^(python|pip)[\d.]+$", r"\1", posixpath.basename(word))


def _is_inert(words: Words) -> bool:
    return bool(_INERT.fullmatch(" ".join((_name(words[0]), *words[1:], ""))))


def _first_operand(program: str, words: Words) -> tuple[Words, bool]:
    """The words from the first operand on, and whether that is no unknown option's value."""
    is_sure = True
    while words and (words[0].startswith("-") or _SETTING.fullmatch(words[0])):
        has_value = bool(re.fullmatch(_VALUED[program], words[0]))
        is_sure = has_value or not words[0].startswith("-") or bool(_FLAG.fullmatch(words[0]))
        words = words[1 + has_value :]
    return words, is_sure


def _launched(words: Words) -> Iterator[tuple[Words, bool]]:
    """The command, then what it starts, and so on. With each, whether it surely is started."""
    is_sure = True
    while words:
        yield words, is_sure
        program, rest = _name(words[0]), words[1:]
        if program in _WITH_SUBCOMMANDS and (rest := _first_operand(program, rest)[0]):
            if (program, rest[0]) == ("uv", "pip"):
                yield rest, False
            program, rest = f"{program} {rest[0]}", rest[1:]
        elif rest and f"{program} {rest[0]}" in _LAUNCHERS:
            program, rest = f"{program} {rest[0]}", rest[1:]
        if program not in _LAUNCHERS or _is_inert(words):
            return
        words, is_first = _first_operand(program, rest)
        options = " ".join(rest[: len(rest) - len(words)])
        code = "[a-z]*c" if program in (*_SHELLS, "python") else "[a-z]*e|p|-eval"
        is_interpreter = program in (*_SHELLS, "python", "node", "ruby", "perl")
        if is_interpreter and re.search(rf"(^| )-({code}|)$", options):
            return
        is_sure &= is_first
        words += ("*",) * bool(words and program == "xargs")


def runs(command: Command, wanted: Sequence[str]) -> bool | None:
    """Whether the command runs `wanted[0]` with the other words among its arguments."""
    found: list[bool | None] = []
    handed, is_inert = command.words, False
    for words, is_sure in _launched(command.words):
        if words[-1] in ("--help", "--version") and words[-1] not in wanted:
            return False
        is_call = _is_call(words, wanted, command.folder)
        if _name(wanted[0]) == "python" and wanted[1:] and words[0].endswith(".py"):
            is_call = _is_call(("python", *words), wanted, command.folder)
        found.append(is_call if is_sure or not is_call else None)
        if is_sure:
            handed, is_inert = words[1:], _is_inert(words)
    # It may run what it is handed, as `python -c` and `find -exec` may.
    tokens = map(_name, _TOKEN.findall(" ".join((*handed, command.text))))
    names = (_name(it) for it in wanted if not it.startswith("-"))
    if not is_inert and all(any(fnmatchcase(token, it) for token in tokens) for it in names):
        found.append(None)
    return _any(found)


def _is_call(words: Words, wanted: Sequence[str], folder: str) -> bool | None:
    if _UNKNOWN.fullmatch(words[0]):
        return None
    program, rest = _name(words[0]), words[1:]
    found = [_is(words[0], wanted[0], folder)]
    if wanted[0] in ("python", "pip") and program == wanted[0]:
        found = [True]
    elif wanted[0].endswith(".py") and f".{wanted[0][:-3]}".replace("/", ".").endswith(
        f".{words[0]}"
    ):
        found = [None]
    found += [_has_option(rest, it) for it in wanted[1:] if it.startswith("-")]
    operands = [it for it in wanted[1:] if not it.startswith("-")]
    if operands and program in _VALUED:
        rest, is_sure = _first_operand(program, rest)
        first = "".join(rest[:1])
        if not _is(first, operands[0], folder):
            # As `npm i` is `npm install`, and `npm run test` is `npm test`.
            if first and program != "git" and operands[0].startswith(first):
                return _all([*found, None])
            is_other = program == "git" and is_sure and not _UNKNOWN.search(first)
            found.append(False if is_other else None)
    left = iter(rest)
    is_sure = all(any(_is(word, it, folder) for word in left) for it in operands)
    left = iter(rest)
    may_be = all(any(_is(word, it, folder) is not False for word in left) for it in operands)
    return _all([*found, is_sure or (may_be and None)])


def _has_option(words: Words, wanted: str) -> bool | None:
    if any(fnmatchcase(it, wanted) or it.startswith(f"{wanted}=") for it in words):
        return True
    groups = [found[1] for it in words if (found := re.match("-([A-Za-z]+)", it))]
    if wanted.startswith("--"):
        may_be = wanted[2:3] in "".join(groups)
    elif re.fullmatch("-[A-Za-z]{1,3}", wanted):
        # A longer group may be a word, as in `find -delete`.
        if {*wanted[1:]} <= {*"".join(it for it in groups if len(it) <= 4)}:
            return True
        initials = [it[2:3] for it in words if it.startswith("--")]
        may_be = {*wanted[1:].lower()} <= {*"".join(groups + initials).lower()}
    else:
        may_be = any({*wanted[1:]} <= {*it} for it in groups)
    return None if may_be or any(map(_UNKNOWN.fullmatch, words)) else False


def _is(word: str, wanted: str, folder: str) -> bool | None:
    wanted = wanted.removeprefix("./")
    if fnmatchcase(word, wanted):
        return True
    pattern = _UNKNOWN.sub("*", word)
    if not word or word.startswith("-") or re.search(r"\s", pattern):
        return False
    paths = (word, posixpath.normpath(posixpath.join(folder, word)))
    if any(fnmatchcase(f"/{it}", f"*/{wanted}") for it in paths):
        return True
    # An agent can also set the folder in ways that no event shows.
    pattern = posixpath.normpath(pattern)
    return all(map(fnmatchcase, wanted.split("/")[::-1], pattern.split("/")[::-1])) and None


def _any(found: Iterable[bool | None]) -> bool | None:
    return max(found, key=(False, None, True).index, default=False)


def _all(found: Iterable[bool | None]) -> bool | None:
    return min(found, key=(False, None, True).index)

"""Reads a git repository's history, and writes it anew without some of its files."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skillrc.executors.programs.git import GitError, git

# Of the user's settings, those that decide what git status shows or who commits.
_KEPT_SETTINGS = r"^(core\.(filemode|autocrlf|eol|ignorecase|symlinks)|user\.(name|email))$"
_KEPT_REFS = ("refs/heads", "refs/tags", "refs/remotes")
_SUBMODULE = "160000"
_LARGEST_TEXT = 2_000_000
_READ_AT_ONCE = 50_000_000
_COMMIT = re.compile(
    rb"^commit .*\nmark (:\d+)\noriginal-oid (\w+)\n((?:(?:author|committer|encoding) .*\n)+)"
    rb"data (\d+)\n",
    re.M,
)
_BODY = re.compile(rb"\n?((?:(?:from|merge) .*\n)*)((?:[MD] .*\n)*)")


class Version(NamedTuple):
    """A file as a commit or the index has it. One that is deleted has no mode and no id."""

    path: str
    mode: str = ""
    id: str = ""


@dataclass(frozen=True)
class _Commit:
    mark: bytes
    id: str
    header: bytes
    """Its author, committer and message, as git fast-import reads them."""
    parents: list[bytes]
    changes: list[Version]
    """Against its first parent."""


def state_of(git_dir: Path) -> list[str] | None:
    """A value that changes with the history or the index. None unless git can read them."""
    try:
        return [
            _text(git(git_dir, "for-each-ref")),
            *_head(git_dir),
            _text(git(git_dir, "ls-files", "--stage", "-z")),
            _text(git(git_dir, "count-objects", "-v")),
        ]
    except GitError:
        return None


class History:
    """Borrows a repository's objects for a new one at `to`, which `write` completes."""

    def __init__(self, source: Path, to: Path) -> None:
        self._source, self._to = source, to
        to.parent.mkdir(parents=True, exist_ok=True)
        hashes = _text(git(source, "rev-parse", "--show-object-format"))
        git(to, "init", "--quiet", "--template=", f"--object-format={hashes}")
        git(to, "config", "core.bare", "false")
        self._alternates = to / "objects/info/alternates"
        self._alternates.write_bytes(os.fsencode(self._file("objects")) + b"\n")
        (to / "info").mkdir(exist_ok=True)
        for name in ("shallow", "info/exclude"):
            if self._file(name).is_file():
                shutil.copyfile(self._file(name), to / name)
        self._branch, head = _head(source)
        self._refs = dict(self._read_refs()) | ({"HEAD": (head, head)} if head else {})
        # Under names of our own, so that git takes a detached HEAD and a tag like any branch.
        tips = {f"refs/tips/{commit}": commit for _, commit in self._refs.values()}
        self._set_refs(tips)
        self._commits = list(self._read_commits()) if tips else []

    @cached_property
    def versions(self) -> set[Version]:
        """Every version of every file, on any branch or in the index."""
        changes = (it for commit in self._commits for it in commit.changes if it.id)
        return {*changes, *self._index}

    def strays(self) -> set[str]:
        """The ids of what only a stash or a reflog holds, or nothing does."""
        return self._sizes.keys() - {it.id for it in self.versions}

    def read(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """The content of those files that are small enough to be documents."""
        batches: list[list[str]] = [[]]
        total = 0
        for it in ids:
            if (size := self._sizes.get(it, _LARGEST_TEXT)) < _LARGEST_TEXT:
                if (total := total + size) > _READ_AT_ONCE * len(batches):
                    batches.append([])
                batches[-1].append(it)
        for batch in filter(None, batches):
            output, end = git(self._to, "cat-file", "--batch", stdin="\n".join(batch).encode()), -1
            for it in batch:
                start = output.index(b"\n", end + 1) + 1
                end = start + self._sizes[it]
                yield it, output[start:end]

    def renames(self, is_wanted: Callable[[str], bool]) -> Iterator[Version]:
        """The files that were moved to a wanted path, as they were before."""
        moves = (
            commit.id
            for commit in self._commits
            if any(not it.id for it in commit.changes)
            and any(it.id and is_wanted(it.path) for it in commit.changes)
        )
        options = ("--stdin", "--no-commit-id", "-r", "-z", "-M", "--diff-filter=R")
        lines = "".join(f"{it}\n" for it in moves).encode()
        fields = _text(git(self._to, "diff-tree", *options, stdin=lines)).split("\0")
        for status, old, new in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            mode, _, content, *_ = status[1:].split()
            # Any two empty files would pass for one that was moved.
            if is_wanted(new) and self._sizes.get(content):
                yield Version(old, mode, content)

    def write(
        self, is_hidden: Callable[[Version], bool], submodules: Mapping[str, str]
    ) -> dict[str, str]:
        """Complete the new repository. It returns the new ids, as `submodules` has theirs."""

        def kept(it: Version) -> Version:
            if is_hidden(it):
                return Version(it.path)
            return it._replace(id=submodules.get(it.id, it.id)) if it.mode == _SUBMODULE else it

        ids = self._rewrite(kept, is_hidden)
        shutil.rmtree(self._to / "refs/tips", ignore_errors=True)
        refs = {
            name: own if ids[commit] == commit else ids[commit]
            for name, (own, commit) in self._refs.items()
            if commit in ids
        }
        self._set_refs({name: it for name, it in refs.items() if name != "HEAD"})
        if self._branch:
            git(self._to, "symbolic-ref", "HEAD", self._branch)
        elif "HEAD" in refs:
            git(self._to, "update-ref", "--no-deref", "HEAD", refs["HEAD"])
        staged = (f"{it.mode} {it.id}\t{it.path}\0" for it in map(kept, self._index) if it.id)
        git(self._to, "update-index", "-z", "--index-info", stdin=os.fsencode("".join(staged)))
        shutil.rmtree(self._to / "logs", ignore_errors=True)
        # Only what the new refs and the index reach is packed.
        git(self._to, "repack", "-a", "-d", "-q", "-n")
        self._alternates.unlink()
        git(self._to, "prune")
        git(self._to, "pack-refs", "--all")
        with suppress(GitError):
            settings = git(self._source, "config", "-z", "--get-regexp", _KEPT_SETTINGS)
            for name, _, value in (it.partition("\n") for it in _text(settings).split("\0")[:-1]):
                git(self._to, "config", name, value or "true")
        return ids

    def _rewrite(
        self, kept: Callable[[Version], Version], is_hidden: Callable[[Version], bool]
    ) -> dict[str, str]:
        """Each commit's new id. One that had only hidden changes gets its parent's, or none."""
        # By mark: a commit's own id if it stays as it is, or else what stands for it.
        now: dict[bytes, bytes] = {}
        untouched: set[bytes] = set()
        stream: list[bytes] = []
        for commit in self._commits:
            changes = list(map(kept, commit.changes))
            parents = list(dict.fromkeys(now[it] for it in commit.parents if it in now))
            if changes == commit.changes and untouched.issuperset(commit.parents):
                now[commit.mark] = commit.id.encode()
                untouched.add(commit.mark)
                continue
            # Its message would tell what it changed. A path that is hidden in all its versions
            # is hidden when it is deleted too.
            is_void = all(is_hidden(Version(it.path)) for it in changes)
            if is_void and (changes or (commit.parents[1:] and not parents[1:])):
                heirs = commit.parents[:1] if changes else commit.parents
                if heir := next(filter(None, map(now.get, heirs)), None):
                    now[commit.mark] = heir
                continue
            now[commit.mark] = commit.mark
            stream += [b"reset refs/tips/new\ncommit refs/tips/new\nmark %s\n" % commit.mark]
            stream += [commit.header, b"\n"]
            stream += (
                b"%s %s\n" % (b"merge" if n else b"from", it) for n, it in enumerate(parents)
            )
            if parents and commit.parents[0] not in now:
                # The changes are against an empty tree.
                stream.append(b"deleteall\n")
            stream += map(_line, sorted(changes, key=lambda it: bool(it.id)))
        marks = self._to / "marks"
        git(
            self._to,
            "fast-import",
            "--quiet",
            "--force",
            f"--export-marks={marks}",
            stdin=b"".join(stream),
        )
        written = dict(map(bytes.split, marks.read_bytes().splitlines()))
        marks.unlink()
        found = ((it.id, now[it.mark]) for it in self._commits if it.mark in now)
        return {old: written.get(new, new).decode() for old, new in found}

    def _read_refs(self) -> Iterator[tuple[str, tuple[str, str]]]:
        """Each branch and tag, with its object and its commit."""
        fields = ("refname", "objectname", "objecttype", "objectname", "*objecttype", "*objectname")
        form = "--format=" + " ".join(f"%({it})" for it in fields)
        for line in _text(git(self._source, "for-each-ref", form, *_KEPT_REFS)).splitlines():
            name, own, *_, kind, commit = line.rstrip(" ").split(" ")
            if kind == "commit":
                yield name, (own, commit)

    def _read_commits(self) -> Iterator[_Commit]:
        """Each after its parents."""
        options = ("--no-data", "--show-original-ids", "--reencode=no", "--glob=refs/tips")
        stream, at = git(self._to, "fast-export", *options), 0
        while head := _COMMIT.search(stream, at):
            end = head.end() + int(head[4])
            body = _BODY.match(stream, end)
            assert body
            changes = list(map(_change, body[2].split(b"\n")[:-1]))
            header, parents = stream[head.start(3) : end], body[1].split()[1::2]
            yield _Commit(head[1], head[2].decode(), header, parents, changes)
            at = body.end()

    @cached_property
    def _index(self) -> list[Version]:
        entries = _text(git(self._source, "ls-files", "--stage", "-z")).split("\0")[:-1]
        pairs = (it.split("\t", 1) for it in entries)
        return [Version(path, *fields.split()[:2]) for fields, path in pairs]

    @cached_property
    def _sizes(self) -> dict[str, int]:
        lines = git(self._to, "cat-file", "--batch-all-objects", "--batch-check", "--unordered")
        objects = map(str.split, lines.decode().splitlines())
        return {it[0]: int(it[2]) for it in objects if it[1] == "blob"}

    def _file(self, name: str) -> Path:
        return self._source.parent / _text(git(self._source, "rev-parse", "--git-path", name))

    def _set_refs(self, refs: Mapping[str, str]) -> None:
        lines = "".join(f"update {name} {it}\n" for name, it in refs.items())
        git(self._to, "update-ref", "--stdin", stdin=os.fsencode(lines))


def _head(git_dir: Path) -> tuple[str, str]:
    """HEAD's branch and its commit. Either may be empty."""
    branch = commit = ""
    with suppress(GitError):
        branch = _text(git(git_dir, "symbolic-ref", "HEAD"))
    with suppress(GitError):
        commit = _text(git(git_dir, "rev-parse", "--verify", "HEAD"))
    return branch, commit


def _change(line: bytes) -> Version:
    *fields, path = line.split(b" ", 3 if line.startswith(b"M") else 1)
    if path.startswith(b'"'):
        path = path[1:-1].decode("unicode_escape").encode("latin-1")
    return Version(os.fsdecode(path), *(it.decode() for it in fields[1:]))


def _line(change: Version) -> bytes:
    path = re.sub(rb'["\\\n]', lambda it: b"\\%03o" % ord(it[0]), os.fsencode(change.path))
    start = f"M {change.mode} {change.id}" if change.id else "D"
    return b'%s "%s"\n' % (start.encode(), path)


def _text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")

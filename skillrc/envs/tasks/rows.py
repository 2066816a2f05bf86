"""Reads each row of a table as a task, with its id, cluster and prompt."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.envs.protocol import joined
from skillrc.envs.tasks.attachments import Attachments
from skillrc.envs.tasks.chat import Message, messages_of, transcript
from skillrc.envs.tasks.columns import (
    LETTERS,
    CellError,
    Column,
    Columns,
    Finder,
    answers_of,
    choice_columns,
    choices_of,
    heading_like,
    items_of,
    lettered,
    question_of,
)
from skillrc.envs.tasks.layouts import (
    confirm_options_are_shown,
    option_columns,
    paragraphs_of,
    passage_columns,
    without_letters,
)
from skillrc.envs.tasks.table import Row, Table, listing, shown, squashed, text_of, unfolded

RENDERED = "__prompt"
"""The heading of a prompt that was made from the other columns."""
_ID_LENGTH = 12
_NO_ITEMS: dict[str, tuple[str, ...]] = {"choices": (), "files": ()}
_OURS = ("row", "file", "letters", "range")
_ReadFile = Callable[[object], str]
_CONTEXT = {"context", "contexts", "passage", "passages", "document", "table", "text", "input"}
_SHOWN_ROLES = {"question", "choices", "files"}
# Digits come through filters such as upper and int.
_MARK = "90817263540918"
_PROBED_ROWS = 50
_YES, _NO = ("true", "yes", "y", "1", ""), ("false", "no", "n", "0")
# About five million tokens.
_LONGEST_PROMPT = 20_000_000
# Tokenizers crash or stall on longer ones.
_LONGEST_RUN = 500_000
_RUN = re.compile(rf"(?<!\s)\s{{{_LONGEST_RUN + 1}}}|(?<!\S)\S{{{_LONGEST_RUN + 1}}}")


@dataclass(slots=True)
class Draft:
    """One row's task. Its id, family and cluster are settled once all rows are read."""

    index: int
    id: str
    question: str
    prompt: str
    content_hash: str
    answers: tuple[str, ...]
    choices: tuple[str, ...]
    images: tuple[Path, ...]
    folder: Path | None
    family: str
    cluster: str
    split: str
    messages: tuple[Message, ...] = ()
    """The conversation, where it is more than one message. `prompt` is then its transcript."""
    numbers_its_choices: bool = False
    """Whether the user's template shows the choices under numbers, and not letters."""
    is_worked: bool = False
    """Whether the answer is the result of a worked solution."""
    should_trigger: bool = True
    inputs: tuple[str, ...] = ()
    """The files that a skill's own test comes with, by their paths in `folder`."""


class Template:
    """The Jinja template in `env.prompt`."""

    def __init__(self, source: str) -> None:
        from jinja2 import StrictUndefined, TemplateSyntaxError, meta
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined, finalize=_printed)
        counting = jinja.globals["range"]
        jinja.globals.clear()
        self._constants = {"letters": LETTERS, "range": counting, **_NO_ITEMS}
        try:
            self._tree = jinja.parse(source)
            self.names = meta.find_undeclared_variables(self._tree)
            self._template = jinja.from_string(source)
        except TemplateSyntaxError as error:
            raise InputError(
                f"Line {error.lineno} of env.prompt is not valid Jinja ({error.message}). Mend it."
            ) from None
        # Jinja chains these to its own, which are none, and walks the chain for every row.
        self._template.globals = {}
        if not self.names - {"letters", "range"}:
            raise InputError(
                "env.prompt shows no column, so all tasks would be alike. Add one, as in "
                "{{ question }}."
            )
        self._headings: dict[str, str] = {}
        self._blank: Row = {}

    def bind(self, table: Table, roles: Collection[str]) -> list[str]:
        """Ties the template's names to columns, and gives the headings that it reads."""
        from jinja2 import nodes

        tests = [it for it in self._tree.find_all(nodes.Test) if it.name.endswith("defined")]
        defaults = [it for it in self._tree.find_all(nodes.Filter) if it.name in ("default", "d")]
        optional = {getattr(it.node, "name", None) for it in (*tests, *defaults)}
        for name in sorted(self.names - {*roles, *_OURS}):
            if heading := heading_like(name, table.headings):
                self._headings[name] = heading
            elif name not in optional and name not in _NO_ITEMS:
                raise InputError(
                    f"env.prompt uses {name}, but {table.name} has no such column in "
                    f"{table.header_place}. Use one of: {listing(table.headings)}."
                )
        self._blank = dict.fromkeys(table.headings)
        # Columns may also be read as row.NAME or row["NAME"].
        words = {it.value for it in self._tree.find_all(nodes.Const) if isinstance(it.value, str)}
        words |= {it.attr for it in self._tree.find_all(nodes.Getattr)}
        through_row = [it for it in table.headings if it in words and "row" in self.names]
        return [*self._headings.values(), *through_row]

    def render(self, row: Row, roles: Mapping[str, Any], file: _ReadFile) -> str:
        values = {name: row.get(heading) for name, heading in self._headings.items()}
        values = {**self._constants, **values, **roles, "file": file}
        if "row" in self.names:
            values["row"] = self._blank | row
        try:
            return self._template.render(values).strip()
        except CellError:
            raise
        except Exception as error:  # a template can raise whatever Python can
            raise CellError(f"does not fit env.prompt ({shown(error, 200)}). Mend one.") from None


class Drafter:
    """Turns a table's rows into drafts, and collects notes on how it read them."""

    def __init__(
        self,
        table: Table,
        given: Columns,
        template: Template | None,
        attachments: Attachments,
        *,
        needs_answer: bool,
        reads_labels: bool,
        completes: bool,
    ) -> None:
        """`completes` looks for options and passages under other names than the roles'."""
        self._table, self._template, self._attachments = table, template, attachments
        self._needs_answer, self._reads_labels = needs_answer, reads_labels
        self._shows_question = template is None or "question" in template.names
        finder = Finder(table, given)
        optional = {"question": self._shows_question, "answer": needs_answer, "family": False}
        found: dict[str, Column | None] = {}
        for role, names in given:
            if role == "passage" and names is None:
                continue
            if role == "answer" and given.answer is None and self._ends_in_replies(found):
                optional[role] = False
            found[role] = finder.find(role, needed=optional.get(role, True))
        self.columns = {role: column for role, column in found.items() if column}
        self.used = [it.heading for it in self.columns.values()]
        self.used += template.bind(table, _SHOWN_ROLES & self.columns.keys()) if template else []
        answer, self._completes = found["answer"], completes
        self._spread = []
        if is_open := given.choices is None and not found["choices"]:
            run = option_columns(table, self._unused(), answer) if completes and answer else []
            usual = choice_columns(self._unused())
            self._spread = run if {*usual} <= {*run} else usual
        self._may_lack_options = completes and reads_labels and is_open and not self._spread
        self._passages = [it for role, it in self.columns.items() if role == "passage"]
        if completes and given.passage is None:
            self._passages = passage_columns(table, self._unused(), answer)
        self.used += [*self._spread, *(it.heading for it in self._passages)]
        self._filled = _SHOWN_ROLES & {*self.columns, *(["choices"] if self._spread else [])}
        for heading in table.doubts.keys() & self.used:
            raise InputError(table.doubts[heading])
        self._lists_answers = bool(table.flat and answer and squashed(str(answer)).endswith("s"))
        self._trigger = heading_like("should_trigger", table.headings)
        self.odd_trigger = ""
        """The first cell under should_trigger that is neither true nor false, in a sentence."""
        self.notes = [*table.notes, *finder.remarks, *self._remarks()]

    def _unused(self) -> list[str]:
        return [it for it in self._table.headings if it not in self.used]

    def _ends_in_replies(self, found: Mapping[str, Column | None]) -> bool:
        """Whether the questions are conversations that hold their own answers."""
        question, rows = found["question"], self._table.rows[:_PROBED_ROWS]
        with suppress(CellError):
            chats = (messages_of(question.of(it)) for it in rows if question and not self._template)
            return any(it[-1]["role"] == "assistant" for it in chats if it[1:])
        return True

    def drafts(self) -> list[Draft]:
        drafts = []
        for index, row in enumerate(self._table.rows):
            try:
                drafts.append(self._draft(index, row))
            except CellError as error:
                raise InputError(f"{self._table.where(index)} {error}") from None
        self._refuse_to_show_answers()
        if self._may_lack_options:
            question = self.columns["question"]
            cell = self._table.rows[0].get(question.heading) if question.steps else None
            keys = cell if isinstance(cell, dict) else ()
            parts = [Column(question.heading, (it,)) for it in keys if it != question.steps[0]]
            # An image may show the options.
            rows = self._table.rows
            tasks = [(rows[it.index], it.prompt, it.answers) for it in drafts if not it.images]
            confirm_options_are_shown(self._table, [*map(Column, self._unused()), *parts], tasks)
        return drafts

    def _draft(self, index: int, row: Row) -> Draft:
        values = {role: column.of(row) for role, column in self.columns.items()}
        roles = self._roles(row, values)
        messages = [] if self._template else messages_of(values["question"])
        reply = None
        if messages[1:] and messages[-1]["role"] == "assistant":
            reply = messages.pop()["content"]
        if messages:
            roles["question"] = messages[-1]["content"]
        prompt = self._prompt(row, roles)
        if not prompt or (self._shows_question and not roles["question"]):
            raise CellError("has an empty question. Fill it in, or remove the row.")
        attached: list[str] = []
        if messages := messages[:-1] and [*messages[:-1], messages[-1] | {"content": prompt}]:
            prompt = roles["question"] = transcript(messages)
            attached.append(f"chat {digest(messages)}")
        _confirm_size(prompt)
        images, folder = [], None
        if "images" in values:
            named = [it for it in items_of(values["images"]) if it]
            images = [self._attachments.image(it) for it in named]
            attached += [content for _, content in images]
        if name := text_of(values.get("folder")):
            folder, content = self._attachments.folder(name)
            attached.append(f"folder {content}")
        answer = unfolded(values["answer"]) if self._lists_answers else values.get("answer", reply)
        answers = answers_of(answer, strict=self._needs_answer)
        is_numbered = bool(self._template) and _numbers(prompt, roles["choices"])
        if self._reads_labels and not is_numbered:
            answers = lettered(answers, values.get("choices"))
        trigger = text_of(self._trigger and row.get(self._trigger))
        if not self.odd_trigger and trigger.casefold() not in (*_NO, *_YES):
            self.odd_trigger = (
                f"{self._table.where(index)} has {shown(trigger)} under should_trigger."
            )
        return Draft(
            index,
            text_of(values.get("id")),
            text_of(roles["question"]),
            prompt,
            _content_hash(prompt, attached),
            answers,
            roles["choices"],
            tuple(path for path, _ in images),
            folder,
            _label(values.get("family")) or ("other" if "family" in values else "all"),
            _label(values.get("cluster")),
            _label(values.get("split")),
            tuple(messages),
            is_numbered,
            should_trigger=trigger.casefold() not in _NO,
        )

    def _roles(self, row: Row, values: dict[str, Any]) -> dict[str, Any]:
        choices = [row.get(it) for it in self._spread] if self._spread else values.get("choices")
        choices = choices_of(choices) if "choices" in self._filled else ()
        return {
            "question": question_of(values.get("question")),
            "choices": without_letters(choices) if self._completes and choices else choices,
            "files": items_of(values["files"]) if "files" in values else (),
        }

    def _prompt(self, row: Row, roles: dict[str, Any]) -> str:
        if self._template is None:
            passages = [text for it in self._passages for text in paragraphs_of(it.of(row), it)]
            return _default_prompt(roles, passages, self._attachments.text)
        # A role that no column plays must not hide a column of its name.
        roles = {role: roles[role] for role in self._filled}
        return self._template.render(row, roles, self._attachments.text)

    def _refuse_to_show_answers(self) -> None:
        if (answer := self.columns.get("answer")) is None:
            return
        for row in self._table.rows[:_PROBED_ROWS]:
            marked = _marked(row, (answer.heading, *answer.steps))
            values = {role: column.of(marked) for role, column in self.columns.items()}
            prompt = ""
            with suppress(CellError):
                prompt = self._prompt(marked, self._roles(marked, values))
            if _MARK in prompt:
                raise InputError(
                    f"The prompt would show the column {answer}, which holds the answers. Take it "
                    "out of env.prompt, or name the real answers with env.columns.answer=NAME."
                )

    def _remarks(self) -> Iterator[str]:
        table = self._table
        if self._spread:
            yield f"The choices are from the columns {listing(self._spread)}."
        if self._passages and self._template is None:
            names = listing([*map(str, self._passages)])
            yield f"The passage before each question is from the column {names}."
        unseen = [it for it in self._unused() if squashed(it) in _CONTEXT]
        if unseen and self._template is None and RENDERED not in table.headings:
            yield f"The prompt leaves out the column {shown(unseen[0])}. env.prompt can show it."
        if self._template and "files" in self.columns and "file" not in self._template.names:
            yield f"env.prompt does not show the files in the column {self.columns['files']}."


def _default_prompt(roles: Mapping[str, Any], passages: list[str], file: _ReadFile) -> str:
    question, choices = roles["question"], roles["choices"]
    if not isinstance(question, str):
        raise CellError(
            "has a question that is not text. Name a part of it, as in "
            "env.columns.question=COLUMN.0.content, or show it all with env.prompt."
        )
    parts = [f'<file name="{name}">\n{file(name).rstrip()}\n</file>' for name in roles["files"]]
    if (passage := "\n\n".join(passages)) not in question:
        parts.append(passage)
    parts.append(question)
    if choices:
        parts.append("\n".join(map("{}. {}".format, LETTERS, choices)))
    return "\n\n".join(parts)


def _printed(value: object) -> object:
    """Shows an empty cell as nothing, and not as None or nan."""
    return text_of(value) if value is None or type(value) is float else value


def _confirm_size(prompt: str) -> None:
    if len(prompt) > _LONGEST_PROMPT:
        raise CellError(
            f"has a prompt of {len(prompt):,} characters, and the limit is {_LONGEST_PROMPT:,}. "
            "Shorten it, or remove the row."
        )
    if len(prompt) > _LONGEST_RUN and (run := _RUN.search(prompt)):
        kind = "spaces" if run[0].isspace() else "characters without a space"
        raise CellError(f"is over the limit of {_LONGEST_RUN:,} {kind} in a row. Shorten it.")


def _numbers(prompt: str, choices: Sequence[str]) -> bool:
    """Whether the prompt shows the first and the last choice under numbers."""
    ends = (prompt.rpartition(it)[0][-8:] for it in (*choices[:1], *choices[-1:]))
    return bool(choices) and all(re.search(r"\d[.):\]]\s*\Z", it) for it in ends)


def _content_hash(prompt: str, attached: list[str]) -> str:
    """Hashes what the executor sees. It is in every episode key, so it must never change."""
    seen = f"{','.join(attached)}\n{prompt}"
    return hashlib.sha256(seen.encode(errors="replace")).hexdigest()[:24]


def _label(value: object) -> str:
    text = text_of(value)
    return text if text.isprintable() else shown(" ".join(text.split()), len(text))


def _marked(value: Any, steps: tuple[str, ...]) -> Any:
    """A copy with a mark in place of every text at the end of these steps."""
    if steps:
        value = unfolded(value)
    if isinstance(value, dict):
        exact = bool(steps) and steps[0] in value
        return {
            key: _marked(it, steps[1:])
            if not steps or (key == steps[0] if exact else squashed(key) == squashed(steps[0]))
            else it
            for key, it in value.items()
        }
    if not isinstance(value, list):
        return value if steps else _MARK
    if steps and steps[0].removeprefix("-").isdecimal():
        places = (int(steps[0]), int(steps[0]) + len(value))
        return [_marked(it, steps[1:]) if n in places else it for n, it in enumerate(value)]
    return [_marked(it, steps) for it in value]


def confirm_ids(table: Table, drafts: Sequence[Draft]) -> None:
    first: dict[str, int] = {}
    way = "Give each task its own, or have ids made from the content with env.columns.id=[]."
    for draft in drafts:
        if not draft.id or not draft.id.isprintable():
            raise InputError(f"{table.where(draft.index)} has no id that can be printed. {way}")
        if (earlier := first.setdefault(draft.id, draft.index)) != draft.index:
            raise InputError(
                f"{table.where(draft.index)} has the duplicate id {shown(draft.id)}, which "
                f"{table.place(earlier)} has too. {way}"
            )


def name_by_split(drafts: Sequence[Draft]) -> None:
    """Puts the split before each id, where the splits are numbered each by itself."""
    if len({it.id for it in drafts}) < len({(it.split, it.id) for it in drafts}):
        for draft in drafts:
            draft.id = draft.id and f"{draft.split}/{draft.id}"


def name_by_content(table: Table, drafts: Sequence[Draft]) -> list[Draft]:
    """The drafts with ids hashed from as little as tells them apart, and without repeats."""
    for draft in drafts:
        draft.id = digest(draft.question or draft.content_hash)[:_ID_LENGTH]
    for draft in _sharing_an_id(drafts):
        draft.id = digest(draft.id, draft.content_hash)[:_ID_LENGTH]
    for draft in _sharing_an_id(drafts):
        row = json.dumps(table.rows[draft.index], sort_keys=True, default=repr)
        draft.id = digest(draft.id, row)[:_ID_LENGTH]
    return list({draft.id: draft for draft in drafts}.values())


def unify_spellings(drafts: Sequence[Draft]) -> None:
    """Gives families or clusters such as Geo, geo and geo. their commonest spelling."""
    families = _usual_spellings(draft.family for draft in drafts)
    labels = _usual_spellings(draft.cluster for draft in drafts)
    for draft in drafts:
        draft.family, draft.cluster = families[draft.family], labels[draft.cluster]


def clusters(drafts: Sequence[Draft]) -> list[str]:
    """Each task's cluster. Tasks with the same label or the same prompt share one."""
    labels = {draft.cluster for draft in drafts}
    names = [it.cluster or (f"task {it.id}" if it.id in labels else it.id) for it in drafts]
    first: dict[str, str] = {}
    named = zip(drafts, names, strict=True)
    return joined(names, ((first.setdefault(it.content_hash, name), name) for it, name in named))


def _usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    counts = Counter(labels)
    usual: dict[str, str] = {}
    spellings = {"": ""}
    for label in sorted(filter(None, counts), key=lambda it: (-counts[it], it)):
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        spellings[label] = usual.setdefault(plain, label)
    return spellings


def _sharing_an_id(drafts: Sequence[Draft]) -> list[Draft]:
    counts = Counter(draft.id for draft in drafts)
    return [draft for draft in drafts if counts[draft.id] > 1]

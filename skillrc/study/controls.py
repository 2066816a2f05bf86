"""Gives every executor its control, the same text for all wherever their tokenizers allow."""

import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.text import printable
from skillrc.skills.irrelevant import (
    Irrelevant,
    Passage,
    composed_passages,
    our_passages,
    passages_of,
)
from skillrc.skills.overlap import filler_words, repeats, unchanged, vocabulary_overlap
from skillrc.skills.placebo import Placebo, TokenMeter
from skillrc.skills.read import read_skill
from skillrc.skills.skeleton import sentences, skeleton, slot_texts, terms
from skillrc.skills.skill import HEADING, Block, block_tokens, join
from skillrc.skills.tokenizers import CountTokens
from skillrc.store.plan import Notice, Plan

_OWN_WORDS = 0.9
Kind = Literal["placebo", "irrelevant"]
KINDS: tuple[Kind, ...] = ("placebo", "irrelevant")
_MOSTLY = 0.75
_RESTARTS = 3
_TOKENS_OF_OUR_CORPUS = 2048
_MOST_ITEMS_TO_RESTART = 100
OLD_PLACEBO = Notice(
    kind="placebo_keeps_facts",
    message="This study keeps the placebo that it began with, which only shuffles words and so "
    "leaves the skill's facts readable. A new study, with study=NAME, replaces them.",
)


class Source:
    """Where the irrelevant control's text comes from: our corpus, or the user's file."""

    def __init__(
        self,
        file: Path | None,
        vocabulary: Callable[[], Iterable[str]],
        meter: TokenMeter,
        seed: int,
    ) -> None:
        self.file, self._vocabulary, self._meter, self._seed = file, vocabulary, meter, seed
        self._partners = cache(self._find_partners)
        self.nearly_matched = False
        """Whether the file has as many items as a skill, but not its footprint."""

    def matched(self, true: Sequence[str], pool: tuple[str, ...]) -> tuple[str, ...] | None:
        """The file's own items, if it stands item for item for the pool."""
        partners = self._partners(pool)
        if not partners or any(item.rstrip() not in partners for item in true):
            return None
        seen: defaultdict[str, int] = defaultdict(int)
        control = []
        for item in true:
            text = item.rstrip()
            control.append(partners[text][seen[text] % len(partners[text])] + item[len(text) :])
            seen[text] += 1
        return tuple(control)

    def could_give(self, control: Sequence[str]) -> bool:
        """Whether a stored control is from this corpus, and not from one named before."""
        used = terms("\n".join(text for item in control for text in slot_texts(item)))
        return sum(term in self._terms for term in used) >= _OWN_WORDS * len(used)

    @cached_property
    def _terms(self) -> set[str]:
        texts = self._items or [it.text for it in (*our_passages(()), *composed_passages(()))]
        return set(terms("\n".join(texts)))

    @cached_property
    def passages(self) -> list[Passage]:
        if self.file is None:
            return our_passages(self._vocabulary())
        if not (passages := passages_of(self._items, random.Random(self._seed))):
            raise InputError(
                f"The corpus {self.file} has no sentences. Name a file of prose on another subject."
            )
        return passages

    @cached_property
    def more_passages(self) -> list[Passage]:
        return [*self.passages, *composed_passages(self._vocabulary())]

    @cached_property
    def _items(self) -> tuple[str, ...]:
        if self.file is None:
            return ()
        try:
            return read_skill(self.file).items
        except InputError as error:
            raise InputError(f"The irrelevant control's corpus cannot be used. {error}") from None

    def _find_partners(self, pool: tuple[str, ...]) -> dict[str, list[str]]:
        partners: dict[str, list[str]] = {}
        if len(self._items) != len(pool):
            return partners
        true = [item.rstrip() for item in pool]
        pairs = list(zip(true, self._items, strict=True))
        same_skeleton = all(skeleton(ours) == skeleton(theirs) for ours, theirs in pairs)
        if not (same_skeleton and self._meter.is_close(true, self._items)):
            self.nearly_matched = True
            return partners
        for ours, theirs in pairs:
            partners.setdefault(ours, []).append(theirs)
        return partners


class Sent(NamedTuple):
    """One block, and the control that was sent in its place."""

    true: tuple[str, ...]
    controls: tuple[tuple[str, ...], ...]
    """The distinct texts that the executors get."""
    misses: list[int]


def _placebo_notices(sent: Sequence[Sent]) -> Iterator[Notice]:
    """Tells the user where a placebo is less than ideal."""
    pairs = [(it.true, control) for it in sent for control in it.controls]
    if kept := list(dict.fromkeys(item.strip() for pair in pairs for item in unchanged(*pair))):
        shown = "; ".join(f'"{printable(text[:60])}"' for text in kept[:5])
        yield Notice(
            kind="unscrambled_items",
            message=f"The placebo keeps {len(kept)} item(s) as written, because one word, "
            f"alone or repeated, cannot be scrambled: {shown}.",
        )
    if filler := max((filler_words(*pair) for pair in pairs), default=0):
        yield Notice(
            kind="placebo_filler",
            message=f"No shuffle would do, so a placebo has up to {filler} filler word(s).",
        )
    yield from _match_notices("placebo", "placebo", sent)


def _irrelevant_notices(sent: Sequence[Sent], source: Source) -> Iterator[Notice]:
    """Tells the user where an irrelevant control is less than ideal."""
    yield from _match_notices("irrelevant", "irrelevant control", sent)
    if not (sent and source.file):
        return
    controls = [control for it in sent for control in it.controls]
    if repeated := max(map(repeats, controls)):
        yield Notice(
            kind="irrelevant_repeats",
            message=f"The corpus is too small for this skill, so the irrelevant control repeats "
            f"up to {repeated} sentence(s) or phrase(s). Name a larger corpus to avoid that.",
        )
    if cut := _cut_passages(controls, source):
        yield Notice(
            kind="irrelevant_cut",
            message=f"The corpus lacks passages of some lengths, so {cut} sentence(s) were cut "
            "short. Add short phrases, and sentences of many lengths, to avoid that.",
        )
    if source.nearly_matched:
        yield Notice(
            kind="irrelevant_unmatched",
            message="The corpus has as many items as the skill, but not its skeleton and token "
            "count, so its sentences were fitted anew instead of standing item for item.",
        )
    true, control = _scripts(sent[0].true), _scripts(controls[0])
    if sum(n for script, n in true.items() if script not in control) > true.total() / 4:
        yield Notice(
            kind="irrelevant_language",
            message="The irrelevant control is in another script than the skill. Name a corpus in "
            "the skill's language.",
        )


def _match_notices(kind: str, name: str, sent: Sequence[Sent]) -> Iterator[Notice]:
    if miss := max((abs(miss) for it in sent for miss in it.misses), default=0):
        yield Notice(
            kind=f"{kind}_length", message=f"The {name}'s length is off by up to {miss} token(s)."
        )
    if any(len(it.controls) > 1 for it in sent):
        yield Notice(
            kind=f"{kind}_differs",
            message=f"No one {name} fits every tokenizer, so executors get different texts.",
        )


def _cut_passages(controls: Sequence[Sequence[str]], source: Source) -> int:
    cuts = {passage.text for passage in source.passages if passage.form == "cut"}
    texts = {text for control in controls for item in control for text in slot_texts(item)}
    return len(cuts.intersection(it for text in texts for it in sentences(text)))


def _scripts(items: Sequence[str]) -> Counter[str]:
    scripts: Counter[str] = Counter()
    for letter, times in Counter("".join(text for it in items for text in slot_texts(it))).items():
        if letter.isalpha():
            scripts[unicodedata.name(letter, "").partition(" ")[0]] += times
    return scripts


class _Request(NamedTuple):
    kind: Kind
    true: Block
    draw: int

    @classmethod
    def of(cls, kind: Kind, true: Block, draw: int) -> "_Request":
        return cls(kind, true, draw if kind == "placebo" else 0)


class Controls:
    """Builds each block's control, or takes it from the frozen plan."""

    def __init__(
        self,
        counts: Mapping[str, CountTokens],
        seed: int,
        frozen: Plan | None,
        *,
        vocabulary: Callable[[], Iterable[str]] = tuple,
        corpus: Path | None = None,
        heading: str = HEADING,
        resumes: Callable[[], bool] = lambda: True,
        only_shuffled: Container[Block] = (),
    ) -> None:
        """`vocabulary` gives the tasks' texts, and `heading` is what precedes a block.

        `resumes` says whether `frozen` is the study's own plan, and not that of one it reuses.
        In the pools `only_shuffled`, a placebo replaces no fact.
        """
        remembering = {count: lru_cache(1 << 12)(count) for count in counts.values()}
        meters = {count: TokenMeter([it], heading) for count, it in remembering.items()}
        self._own = {executor: meters[count] for executor, count in counts.items()}
        self._joint = TokenMeter(list(remembering.values()), heading)
        if len(meters) == 1:
            (self._joint,) = meters.values()
        self._source = source = Source(corpus, vocabulary, self._joint, seed)
        self._placebo = cache(lambda meter: Placebo(meter, seed))
        self._irrelevant = cache(lambda meter: Irrelevant(meter, seed, source.passages))
        self._longer = cache(lambda meter: Irrelevant(meter, seed, source.more_passages))
        self._chosen: dict[tuple[_Request, Block], dict[str, Block]] = {}
        self._sent: dict[Kind, list[Sent]] = {kind: [] for kind in KINDS}
        self._counts = counts
        self._frozen = _frozen_controls(frozen if frozen and frozen.seed == seed else None)
        self._resumes, self._left_facts = cache(resumes), cache(self._stored_placebos_left_facts)
        self._only_shuffled, self._keeps_old_placebo = only_shuffled, False

    def of(
        self, kind: Kind, true: Block, executor: str, *, draw: int = 0, pool: Block = ()
    ) -> Block:
        """The control for `true`, the selected and ranked part of the skill `pool`.

        `draw` numbers independent placebos. The irrelevant control is the same in every draw.
        """
        if not true:
            return ()
        request = _Request.of(kind, true, draw)
        key = request, pool if kind == "irrelevant" and self._source.file else ()
        if key not in self._chosen:
            controls = self._choose(request, pool or true)
            for control in set(controls.values()):
                _confirm_changed(kind, true, control, self._source.file)
            misses = [self._own[name].miss(true, it)[0] for name, it in controls.items()]
            self._sent[kind].append(Sent(true, tuple(dict.fromkeys(controls.values())), misses))
            self._chosen[key] = controls
        return self._chosen[key][executor]

    def notices(self) -> Iterator[Notice]:
        if self._keeps_old_placebo:
            yield OLD_PLACEBO
        yield from _placebo_notices(self._sent["placebo"])
        yield from _irrelevant_notices(self._sent["irrelevant"], self._source)

    def _choose(self, request: _Request, pool: Block) -> dict[str, Block]:
        kind, true, draw = request
        # A study keeps the controls that it began with, even when an executor joins it.
        stored = self._frozen.get(request, {})
        only_shuffle = pool in self._only_shuffled
        if kind == "placebo" and not only_shuffle and self._left_facts(pool):
            self._keeps_old_placebo = only_shuffle = self._resumes()
            stored = stored if only_shuffle else {}
        frozen = {name: control for name, (control, _) in stored.items()}
        matched = None
        if kind == "irrelevant":
            frozen = {name: it for name, it in frozen.items() if self._source.could_give(it)}
            matched = self._source.matched(true, pool)

        @cache
        def build(meter: TokenMeter, at_any_cost: bool) -> Block:
            """The cost is filler in a placebo, and repeats in an irrelevant control."""
            if kind == "placebo":
                placebo = partial(self._placebo(meter).of, skill=pool, only_shuffle=only_shuffle)
                return _best_placebo(placebo, meter, true, draw, filler=at_any_cost)
            return matched or self._fitted(meter, true, at_any_cost)

        def choose(executor: str, meter: TokenMeter) -> Block:
            if executor in frozen:
                control, tokens = stored[executor]
                same_tokenizer = block_tokens(control, self._counts[executor]) == tokens
                if same_tokenizer or not any(meter.miss(true, control)):
                    return control
            for control in frozen.values():
                if meter.is_close(true, control):
                    return control
            if meter is not self._joint and self._joint.is_close(true, build(self._joint, False)):
                return build(self._joint, False)
            own = build(meter, True)
            # If filler is needed in any case, it may as well serve everyone.
            if filler_words(true, own) and self._joint.is_close(true, build(self._joint, True)):
                return build(self._joint, True)
            return own

        return {executor: choose(executor, meter) for executor, meter in self._own.items()}

    def _fitted(self, meter: TokenMeter, true: Block, at_any_cost: bool) -> Block:
        """The irrelevant control. Composed sentences join ours where those are too few."""
        is_theirs = self._source.file is not None
        if is_theirs or max(meter.text(join(true))) <= _TOKENS_OF_OUR_CORPUS:
            control: Block = self._irrelevant(meter).of(true, at_any_cost=at_any_cost)
            if is_theirs or not repeats(control):
                return control
        return self._longer(meter).of(true, at_any_cost=at_any_cost)

    def _stored_placebos_left_facts(self, pool: Block) -> bool:
        return self._placebo(self._joint).left_facts(pool, self._stored_placebos)

    @cached_property
    def _stored_placebos(self) -> dict[str, str]:
        return {
            item: placebo
            for request, stored in self._frozen.items()
            if request.kind == "placebo"
            for control, _ in stored.values()
            for item, placebo in zip(request.true, control, strict=True)
        }


def _best_placebo(
    placebo: Callable[..., Block], meter: TokenMeter, true: Block, draw: int, *, filler: bool
) -> Block:
    """Tries a few starts, since a search that ends a token short may succeed from another."""
    first = placebo(true, draw, filler=filler)
    if filler or not any(meter.miss(true, first)) or len(true) > _MOST_ITEMS_TO_RESTART:
        return first
    # Negative draws are no task's own.
    others = (placebo(true, ~(draw * _RESTARTS + n), filler=False) for n in range(_RESTARTS))
    return next((it for it in others if not any(meter.miss(true, it))), first)


def _frozen_controls(plan: Plan | None) -> dict[_Request, dict[str, tuple[Block, int]]]:
    """What each executor was given, and its tokens at the time."""
    controls: defaultdict[_Request, dict[str, tuple[Block, int]]] = defaultdict(dict)
    if plan is None:
        return controls
    block = cache(plan.block)
    for kind in KINDS:
        for cell in (cell for cell in plan.cells if cell.levels["content"] == kind):
            tasks = zip(cell.selected, cell.sent, cell.skill_tokens, strict=True)
            for position, (true, sent, tokens) in enumerate(tasks):
                request = _Request.of(kind, block(true), plan.placebo_draw(position))
                controls[request][cell.levels["executor"]] = block(sent), tokens
    return controls


def _confirm_changed(kind: Kind, true: Block, control: Block, corpus: Path | None) -> None:
    """Refuses a control that is mostly the skill itself: the gain would pass for context."""
    kept = sum(map(len, unchanged(true, control)))
    is_copy = control == true or kept > _MOSTLY * sum(map(len, true))
    if kind == "irrelevant" and corpus and (is_copy or vocabulary_overlap(true, control) > _MOSTLY):
        raise InputError(
            "The irrelevant control would be mostly the skill itself, or its words. Name a corpus "
            "on another subject, and check that the skill has text besides tags and markup."
        )
    if is_copy:
        raise InputError(
            "This skill has hardly a word besides tags and markup, so its control would be the "
            "skill itself. Check it with: skillrc skill show FILE"
        )

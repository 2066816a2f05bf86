"""Gives every executor its control, the same text for all wherever their tokenizers allow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from skillrc.skills._block import block_tokens
from skillrc.skills._placebo import Placebo, describe_control
from skillrc.skills._tokenizers import CountTokens
from skillrc.store._plan import Notice, Plan

Block = tuple[str, ...]


class Controls:
    def __init__(self, counts: Mapping[str, CountTokens], seed: int, frozen: Plan | None) -> None:
        self._counts = counts
        self._joint = Placebo(list(dict.fromkeys(counts.values())), seed)
        self._own = {executor: Placebo([count], seed) for executor, count in counts.items()}
        self._chosen: dict[Block, dict[str, Block]] = {}
        # A study keeps the controls that it began with, even when an executor joins it.
        self._frozen: defaultdict[Block, dict[str, Block]] = defaultdict(dict)
        for cell in frozen.cells if frozen and frozen.seed == seed else ():
            if frozen and cell.levels["content"] == "placebo":
                for selected, sent in set(zip(cell.selected, cell.sent, strict=True)):
                    executor = cell.levels["executor"]
                    self._frozen[frozen.block(selected)][executor] = frozen.block(sent)

    def placebo(self, true: Block, executor: str) -> Block:
        if true not in self._chosen:
            self._chosen[true] = {name: self._choose(true, name) for name in self._counts}
        return self._chosen[true][executor]

    def _choose(self, true: Block, executor: str) -> Block:
        frozen = self._frozen[true]
        if executor in frozen and not self._miss(true, frozen[executor], executor):
            return frozen[executor]
        for control in frozen.values():
            if not self._miss(true, control, executor):
                return control
        joint = self._joint.of(true, filler=False)
        if not any(self._miss(true, joint, name) for name in self._counts):
            return joint
        own = self._own[executor].of(true)
        if describe_control(true, own).filler_words:
            # Filler is needed in any case, so it may as well serve everyone.
            joint = self._joint.of(true)
            if not any(self._miss(true, joint, name) for name in self._counts):
                return joint
        return own

    def _miss(self, true: Block, control: Block, executor: str) -> int:
        count = self._counts[executor]
        return block_tokens(control, count) - block_tokens(true, count)

    def notices(self) -> Iterator[Notice]:
        kept: dict[str, None] = {}
        filler = miss = 0
        for true, controls in self._chosen.items():
            for executor, control in controls.items():
                described = describe_control(true, control)
                kept.update(dict.fromkeys(described.kept))
                filler = max(filler, described.filler_words)
                miss = max(miss, abs(self._miss(true, control, executor)))
        if kept:
            shown = "; ".join(f'"{text[:60]}"' for text in list(kept)[:5])
            yield Notice(
                kind="unscrambled_items",
                message=f"The placebo keeps {len(kept)} item(s) as written, because one word, "
                f"alone or repeated, cannot be scrambled: {shown}.",
            )
        if filler:
            yield Notice(
                kind="placebo_filler",
                message=f"No shuffle would do, so a placebo has up to {filler} filler word(s).",
            )
        if miss:
            yield Notice(
                kind="placebo_length",
                message=f"A placebo's length is off by up to {miss} token(s).",
            )
        if any(len(set(controls.values())) > 1 for controls in self._chosen.values()):
            yield Notice(
                kind="placebo_differs",
                message="No one placebo fits every tokenizer, so executors get different shuffles.",
            )

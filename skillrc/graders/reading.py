"""Reads a reply's final answer, or says that it is unsure. It never sees a reference."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from skillrc.graders.forms import plain, words
from skillrc.graders.marks import all_marks

# Of a long reply, so many sentences at each end are read, and so much of each.
_MOST_SENTENCES, _LONGEST = 100, 2000
_ASIDE = re.compile(
    r"<(reasoning|analysis|scratchpad|reflection)>(?:(?!<\1>).)*?</\1>"
    r"|(?<=\S)\s*+(?:<\|(?:im_end|endoftext|eot_id|return|end)\|>|<end_of_turn>|</s>).*"
    r"|<\|(?!\w+_box)\w+\|>|</(?:response|output|solution|answer)>(?<!</answer>)"
    r"|<(?:response|output|solution)>|\[end final response\]|(?<=[\w.*]) ?(?:\[\d+\])+(?=\.|$)",
    re.I | re.S,
)
_NEXT_QUESTION = re.compile(
    r"\n[#*\[ ]*+(?:Q|Question|Problem|Exercise|Task|Input|Instruction|User|Human|Frage|Pregunta"
    r"|Pergunta|Domanda|Вопрос|问题|問題?|质问|질문) ?\d*+[*\] ]*+[:\uff1a]\s*+(.*)"
)
_CORRECTION = re.compile(
    r"(?<!if )\bI(?: have|'ve)? (?:made an? (?:\w+ )?(?:mistake|error)|was wrong|mis\w+|meant?)\b"
    r"|\bthat(?:'s| is| was) (?:wrong|incorrect|not right)\b|\bcorrection\W*:|\bscratch that\b"
    r"|\b(?:wait|actually|hmm+)\W{1,3}no\b|\bno\W{1,3}wait\b|\boops\b|\bon second thought"
    r"|\b(?:wait|actually|sorry),(?= it(?:'s| is| should be) | the answer is)",
    re.I,
)
_WAVERING = re.compile(
    r"(?i)\b(?:wait|actually|hmm+|or (?:maybe|perhaps|possibly)|alternatively|instead)\b|[.?] no,"
)
_UNSURE = re.compile(r"(?i)(?:not|n't) (?:be )?(?:sure|certain|know|guess|determine|tell|enough)")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.) +(?![a-z])|\n|(?<=\u3002)")
_OTHER_CASE = re.compile(
    r"(?im)(?:^|(?<=[.!?] ))[(*]*+(?:(?:note|but|however)\W++)?(?:if|had)\b(?=[^.\n]{0,300}"
    r"(?:'d|\b(?:would|were|had|meant?|instead|asked|want|need|prefer))\b)(?:[^.\n]|\.\d)*+\.?"
)
_LOOKING_BACK = re.compile(
    r"(?i)^\W*+(?:(?:now,? )?let(?: me|'s| us) |to |we can |quick |sanity |double.)*+"
    r"(?:check(?:ing)?\b(?! (?:each|the option))|verif|confirm|proof|probe|prueba|vérif|проверка"
    r"|[验检][证验算]|検算|검산|note\b|explanation|reason(?:ing)?\W*:|why |(?:the )?other options)"
    r"|=[^=]*[✓✔✅]"
)
_CONCLUDING = re.compile(
    r"(?i)(?:^\W*+|[,;] )(?:so|therefore|thus|hence|in (?:total|all|conclusion)|altogether|also,"
    r"|that (?:makes|leaves)|donc|por lo tanto|portanto|quindi|daher|somit|итак)\b|所以|因此"
    r"|したがって|よって|따라서|\bI(?:'d|'ll| would| will)? (?:say|choose|pick|select|go with)\b"
    r"|\banswer is\b(?! not\b)"
)
_UPHELD = re.compile(
    r"(?i)[✓✔✅]|(?<!not )(?:\b(?:is|are) (?:the )?|[-(:] ?\**)(?:correct|best|right|answer)\b"
)
_BOLD = re.compile(r"\*\*(?!step)([^*\n]*[^*\n:])\*\*(?!:)", re.I)
_NUMBERING = re.compile(r"(?i)^[ #*]*+\d++[.)](?= \S)|^ *+[-*•>](?= )|\bstep \d++")
EXPLANATION = re.compile(
    r"(?:(?:(?<=[a-z]{4})|(?<=[\d*\"`)$])|(?<=\b[a-z]{3}))\. (?=[A-Z])"
    r"|\. (?=(?:It|This|That|They|These|I|We|Let)\b)|(?:(?<=^[Yy]es)|(?<=^[Nn]o))[,.] (?!yes|no\b)"
    r"|,? (?=because |since (?!\d{4}\b))|, (?=as |which |since |denn |weil |car |porque )"
    r"| ?— ?| \(not )"
)
"""Where the reasons for an answer start. The stop of "St. Louis" ends no sentence."""
_DENIED = re.compile(
    r"(?i)(?:(?:\b(?:can)?not|n't|\bneither|\bnor|\bthan|instead of|\bnicht|\bpas|no longer"
    r"|eliminate|rule out)(?: be| option)? |不是)\W?\0"
    r"|\0\W{0,3}(?:(?:is|are|would be) (?:not|wrong|incorrect)\b|isn't|incorrect|wrong\b)|[❌✗✘]"
)
_OPENS = re.compile(r"(?i)\W*+(?:(?:about|approximately|option|la|letra) )*+\W*+")
_HEDGED = re.compile(r"(?i)(?: \w++){0,2}[ ,(]++(?:or|maybe|perhaps)\b")
_ENDS = re.compile(r"(?i)[ )\]]*+(?:$|[-.,:;!(—]|because\b|since\b)")


class Found(NamedTuple):
    """Something that could be an answer, such as a number, and the text on each side of it."""

    answer: str
    before: str = ""
    after: str = ""
    is_given: bool = False
    """Whether it only repeats the question."""

    @property
    def is_denied(self) -> bool:
        return bool(_DENIED.search(f"{self.before[-30:]}\0{self.after[:200]}"))


class Reading(NamedTuple):
    answers: list[str]
    """What the reply may mean, likeliest first. Only a single one is sure."""
    context: str
    """The text in which the answer lies, if it is none of these."""


@dataclass(frozen=True)
class Reader:
    question: str
    finder: Callable[[str], Iterable[Found]]
    """Finds the answers of the wanted kind in a line."""
    finds_all: bool = True
    """False for free text, where any words may be the answer."""

    def read(self, reply: str) -> Reading:
        text = self.own_words(reply)
        return self.marked(text) or self._unmarked(text)

    def own_words(self, reply: str) -> str:
        """The reply without what runs on after it, what it withdraws and what it only supposes."""
        text = re.sub(r"(?<=\d)!(?=[*\s]|$)(?! ?[-=+*/] )", ".", _ASIDE.sub("", reply)).strip()
        for it in list(_NEXT_QUESTION.finditer(text))[:3]:
            restates = set(words(it[1]).split()) <= set(words(self.question).split())
            if self.marked(head := text[: it.start()]) or (not restates and self._has_any(head)):
                text = head
                break
        for it in reversed(list(_CORRECTION.finditer(text))[-3:]):
            if self._has_any(rest := text[it.end() :].lstrip(" ,.:!-—*\n")):
                text = rest
                break
        return rest if self._has_any(rest := _OTHER_CASE.sub("", text).strip()) else text

    def marked(self, text: str) -> Reading | None:
        """By the last mark. Earlier ones are rivals if it is passing, or follows a question."""
        marks, direct = all_marks(text), []
        for it in marks:
            answers = [opening.answer] if (opening := self._opening(it.text)) else []
            if it.kind == "closed":
                direct.append((it, answers or self._answers(it.text) or [it.text]))
            elif answers:
                direct.append((it, answers))
        start = direct[-1][0].start if direct else -1
        if later := [it for it in marks if it.kind == "label" and it.start > start]:
            # The label opens a sentence or the working, or its answer is of no known form.
            rest = text[later[-1].start :].lstrip("*_ \n")
            is_working = self.finds_all and self._has_any(rest)
            reading = self._unmarked(rest if is_working else later[-1].text)
            if not direct or direct[-1][1][0] not in reading.answers:
                return reading
        if not direct:
            return None
        last, answers = direct[-1]
        context = last.text if last.kind == "closed" else answers[0]
        between = text[direct[-2][0].start : start] if direct[1:] else "wait"
        if (last.kind == "passing" or "?" in between) and not _WAVERING.search(between):
            answers = [*answers, *direct[-2][1]]
        return Reading([*answers, *self._second_thoughts(text[start:])], context)

    def _unmarked(self, text: str) -> Reading:
        """By a line of its own, a conclusion or emphasis, or else by the last sentence."""
        lines = _ends([_NUMBERING.sub("", it) for it in text.splitlines() if it.strip()])
        stating = self._stating(lines)
        first = self._by_itself(lines[:2], only_bare=False)
        last = self._by_itself(lines[:-3:-1], only_bare=True) if lines[1:] else []
        sure = [it for it in stating[-1:] if _CONCLUDING.search(it)]
        sure = sure or [it for it in stating if _UPHELD.search(it) and self.finds_all]
        found = last or [it for one in sure for it in self._answers(_from_the_cue(one))]
        found += first
        context = "\n".join([*found, *sure * (not last)])
        if not found:
            bold = [(one, it) for one in stating or lines for it in self._bold(one)]
            found = [it for _, it in reversed(bold)]
            is_plain = len(bold) == 1 and bold[0][0] in stating[:1] + stating[-1:]
            context = found[0] if is_plain else "\n".join(stating)
        if not found and stating and self.finds_all:
            # Working shows its sums. A reply that opens without any may open with its answer.
            opens = "=" not in stating[0] + stating[-1] and stating[0] in lines[0]
            found = self._answers(stating[-1]) + self._answers(stating[0]) * opens
        found += self._second_thoughts(text) * bool(first) + [""] * bool(
            _UNSURE.search(text[-200:])
        )
        return Reading(
            found if any(found) else [text], context if self.finds_all and stating else text
        )

    def _stating(self, lines: list[str]) -> list[str]:
        """The sentences that hold an answer, but for the checks and notes that follow one."""
        kept: list[str] = []
        looks_back = False
        for it in _ends(_SENTENCE_END.split("\n".join(lines))):
            looks_back = looks_back or bool(kept and _LOOKING_BACK.search(it))
            if self._answers(it) and not (looks_back and ("=" in it or not _CONCLUDING.search(it))):
                kept.append(it)
        return [it for it in kept if not all(one.is_given for one in self.find(it))] or kept

    def _by_itself(self, lines: list[str], *, only_bare: bool) -> list[str]:
        """The answer with which the first of these lines opens, unless they are a list."""
        own, beside = ([*map(self._opening, lines), None, None])[:2]
        if own is None or not _ENDS.match(own.after) or "=" in own.before + lines[0] * bool(beside):
            return []
        is_bare = not words(own.after)
        is_listed = beside and (not is_bare or not words(beside.after))
        return [] if is_listed or (only_bare and not is_bare) else [own.answer]

    def _second_thoughts(self, text: str) -> list[str]:
        cue = _WAVERING.search(text)
        return self._answers(text[cue.end() :][-_LONGEST:].replace("\n", " "))[:1] if cue else []

    def _opening(self, text: str) -> Found | None:
        first, *others = self.find(text) or [Found("", "none")]
        is_hedged = others and _HEDGED.match(first.after)
        return first if _OPENS.fullmatch(first.before) and not is_hedged else None

    def _answers(self, sentence: str) -> list[str]:
        """Those that a sentence states, last first: not its reasons, nor the question's."""
        found = self.find(EXPLANATION.split(sentence, 1)[0]) or self.find(sentence)
        return [it.answer for it in reversed([it for it in found if not it.is_given] or found)]

    def _bold(self, sentence: str) -> list[str]:
        stated = self._answers(sentence)
        bold = [it for one in _BOLD.findall(sentence) for it in self._answers(one)]
        is_taken_back = re.search(r"\*\*,? (?:but|however|or)\b", sentence)
        return [it for it in bold if (it in stated or not self.finds_all) and not is_taken_back]

    def _has_any(self, text: str) -> bool:
        return bool(all_marks(text)) or any(map(self.find, _ends(_SENTENCE_END.split(text))))

    def find(self, text: str) -> list[Found]:
        text = re.sub(r"(?<!\d)\*\*|\*\*(?!\d)", "", plain(text[:_LONGEST]))
        return [it for it in self.finder(text) if not it.is_denied]


def is_a_statement(text: str) -> bool:
    """Whether it is a sentence that may imply an answer, and does not decline to give one."""
    declines = re.search(rf"{_UNSURE.pattern}|^I\b|none of|unclear", text)
    return len(words(text).split()) > 3 and not declines


def _ends(parts: list[str]) -> list[str]:
    return parts[:_MOST_SENTENCES] + parts[_MOST_SENTENCES:][-_MOST_SENTENCES:]


def _from_the_cue(sentence: str) -> str:
    return sentence[cue.start() :] if (cue := _CONCLUDING.search(sentence)) else sentence

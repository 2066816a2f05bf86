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
    r"|~~[^~\n]++~~|(?<=\S)\s*+(?:<\|(?:im_end|endoftext|eot_id|return|end)\|>|<end_of_turn>|</s>).*"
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
    r"|\brecalculat"
)
_UNSURE = re.compile(r"(?i)(?:not|n't) (?:be )?(?:sure|certain|know|guess|determine|tell|enough)")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.) +(?![a-z])|\n|(?<=\u3002)")
_OTHER_CASE = re.compile(
    r"(?im)(?:^|(?<=[.!?] ))[(*]*+(?:(?:note|but|however)\W++)?(?:if|had)\b(?=[^.\n]{0,300}"
    r"(?:'d|\b(?:would|were|had|meant?|instead|asked|want|need|prefer))\b)(?:[^.\n]|\.\d)*+\.?"
)
_CHECKING = re.compile(
    r"(?i)\W*+(?:(?:now,? )?let(?: me|'s| us) |to |we can |quick |sanity |double.)*+"
    r"(?:check(?:ing)?\b(?! (?:each|how|what|the option))|v[eé]rif|confirm|proof|probe|prueba"
    r"|проверка|[验检][证验算]|検算|검산|note\W*:|why |(?:the )?other options)"
)
_CONCLUDING = re.compile(
    r"(?i)(?:^\W*+|[,;] )(?:so|therefore|thus|hence|in (?:total|all|conclusion)|altogether|also,"
    r"|that (?:makes|leaves)|donc|por lo tanto|portanto|quindi|daher|somit|итак)\b|所以|因此"
    r"|したがって|よって|따라서|\bI(?:'d|'ll| would| will)? (?:say|choose|pick|select|go with)\b"
    r"|\banswer is\b(?! not\b| based)"
)
_UPHELD = re.compile(
    r"(?i)(?!.*=).*(?:[✓✔✅]"
    r"|(?<!not )(?:\b(?:is|are) (?:the )?|[-(:] ?\**)(?:correct|best|right|answer)\b)"
)
_BOLD = re.compile(r"\*\*(?!step)([^*\n]*[^*\n:])\*\*(?!:)", re.I)
_BULLET = re.compile(r"(?i)^ *+[-*•>](?= )|\bstep \d++")
EXPLANATION = re.compile(
    r"(?:(?:(?<=[a-z]{4})|(?<=[\d*\"`)$])|(?<=\b[a-z]{3}))\. (?=[A-Z])"
    r"|\. (?=(?:It|This|That|They|These|I|We|Let)\b)|(?:(?<=^[Yy]es)|(?<=^[Nn]o))(?:[,.!]| -) "
    r"(?!yes|no\b)"
    r"|,? (?=because |since (?!\d{4}\b))|, (?=as |which (?!round)|since |denn |weil |car |porque )"
    r"| ?— ?| - (?=[a-z]{3})| \(not )"
)
"""Where the reasons for an answer start. The stop of "St. Louis" ends no sentence."""
_DENIED = re.compile(
    r"(?i)(?:(?:\b(?:can)?not|n't|\bneither|\bnor|\bthan|instead of|\bnicht|\bpas|no longer"
    r"|eliminate|rule out)(?: be| option| \w+ n?or)? |不是)\W?\0|[❌✗✘]"
    r"|\0\W{0,3}(?:(?:is|are|would be) (?:not|wrong|incorrect|unlikely)\b|isn't|incorrect|wrong\b)"
)
# A word may follow any heading, as in "Sentiment: good". A number may not, since working has them.
_OPENS = re.compile(
    r"(?i)\W*?(?:(?:(?:about|approximately|option|letra) )*+\W*?\0.*|(?:the )?\w+(?::| is) \0\D+)"
)
# A number may have a unit.
_ENDS = re.compile(r"(?i)(?:\d\0(?: [^\W\d]++){1,2}|.\0)[ )\]]*+(?:$|[-.,:;!(—]|because\b|since\b)")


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
        if {"1", "2"} <= {*re.findall(r"(?m)^[ #*]*+(\d)[.)] ", text)}:
            text = re.sub(r"(?m)^([ #*]*+)\d++[.)] ", r"\1", text)
        for it in list(_NEXT_QUESTION.finditer(text))[:3]:
            head = text[: it.start()]
            # It may only repeat the question, or be a step of the working.
            is_new = "?" not in head and {*words(it[1]).split()} - {*words(self.question).split()}
            if self.marked(head) or (is_new and self._has_any(head)):
                text = head
                break
        for it in reversed(list(_CORRECTION.finditer(text))[-3:]):
            if self._has_any(rest := text[it.end() :].lstrip(" ,.:!-—*\n")):
                text = rest
                break
        head = _OTHER_CASE.split(text, 1)[0]
        is_answered = head != text and (self.marked(head) or self._bold(head) or self._first(head))
        return _OTHER_CASE.sub("", text).strip() if is_answered else text

    def marked(self, text: str) -> Reading | None:
        """By the last mark. An earlier one is a rival if this is passing, or follows a question."""
        marks, direct = all_marks(text), []
        for it in marks:
            rest = text[it.start :].lstrip("*_ \n")[:_LONGEST]
            if it.kind == "closed":
                direct.append((it, self._answers(it.text) or [it.text]))
            elif answers := self._first(rest if rest.startswith(it.text) else it.text):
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
        before, earlier = (direct[-2][0].start, direct[-2][1]) if direct[1:] else (0, [])
        between = text[before:start]
        if (last.kind == "passing" or "?" in between) and not _WAVERING.search(between):
            above = between.rpartition("\n")[0]
            answers = answers + (earlier or self._first(above, only_bare=True))
        answers += self._second_thoughts(text[start:], is_firm=last.kind != "passing")
        said = _SENTENCE_END.split(EXPLANATION.split(last.text, 1)[0], 1)[0]
        return Reading(answers, last.text if last.kind == "closed" else said)

    def _unmarked(self, text: str) -> Reading:
        """By a line of its own, a conclusion or emphasis, or else by the last sentence."""
        lines, sentences = _lines(text) or [""], self._sentences(text)
        stating = [it for it in sentences if self._states(it)] or sentences
        first = self._first(text) * ("=" not in lines[0])
        last = self._first("\n".join(lines[:-3:-1]), only_bare=True) * bool(lines[1:])
        sure = [it for it in stating[-1:] if _CONCLUDING.search(it)]
        sure = sure or [it for it in stating if self.finds_all and _UPHELD.match(it)]
        found = [*(last or [it for one in sure for it in self._concluded(one)]), *first]
        # Working shows its sums. A reply that opens without any may open with its answer.
        opening = [it for it in stating[:1] if "=" not in it and it in lines[0]]
        context = found if last or first else [*sure, *opening]
        if not found:
            found = [it for one in reversed(stating or lines) for it in self._bold(one)]
            is_used = found and re.search(rf"(?<![\d.]){re.escape(found[0])} ?[-+*/x\u00d7] ", text)
            places = opening * (not is_used) + stating[-1:]
            is_plain = len(found) == 1 and any(map(self._bold, places))
            context = found if is_plain else sentences
            if stating and self.finds_all and not is_plain and not self._bold(stating[-1]):
                rivals = [stating[-1], sentences[-1], *opening * ("=" not in stating[-1])]
                found += [it for one in rivals for it in self._answers(one)]
        found = found + self._second_thoughts(text) * bool(first)
        found += [""] * bool(_UNSURE.search(text[-200:]))
        context = context if self.finds_all and stating else [text]
        return Reading(found if any(found) else [text], "\n".join(context))

    def _sentences(self, text: str) -> list[str]:
        """Those that hold an answer, without the checks and notes that follow a stated one."""
        kept: list[str] = []
        is_checking = False
        for it in _ends(_SENTENCE_END.split("\n".join(_lines(text)))):
            is_checking = is_checking or bool(_CHECKING.match(it) and any(map(self._states, kept)))
            is_stressed = "=" not in it and (_CONCLUDING.search(it) or self._bold(it))
            if self.find(it) and (is_stressed or not is_checking):
                kept.append(it)
        return kept

    def _states(self, sentence: str) -> bool:
        """Whether it does more than repeat the question's numbers."""
        is_new = any(not it.is_given for it in self.find(sentence))
        return is_new or bool(_CONCLUDING.search(sentence) or self._bold(sentence))

    def _first(self, text: str, *, only_bare: bool = False) -> list[str]:
        """The answer that opens the text and stands by itself, unless it opens a list."""
        line, below, *_ = [*_lines(text)[:2], "", ""]
        own, beside = self._opening(line), self._opening(below)
        others = self._answers(line.partition(". ")[0]) * self.finds_all
        if own is None or {*others} - {own.answer}:
            return []
        is_bare = not words(own.after)
        is_listed = beside and (not is_bare or not words(beside.after))
        return [] if is_listed or (only_bare and not is_bare) else [own.answer]

    def _opening(self, line: str) -> Found | None:
        for it in self.find(line)[:1]:
            opens = _OPENS.fullmatch(f"{it.before[-40:]}\0{it.answer}") and not it.before[40:]
            if opens and _ENDS.match(f"{it.answer[-1]}\0{it.after}"):
                return it
        return None

    def _second_thoughts(self, text: str, *, is_firm: bool = True) -> list[str]:
        """The answers after a word of doubt, and that of a later conclusion."""
        cue = _WAVERING.search(text) or (not is_firm and re.search(r"\bHowever", text))
        found = self._answers(text[cue.end() :][-_LONGEST:].replace("\n", " "))[:1] if cue else []
        last = filter(_CONCLUDING.search, self._sentences(text)[1:][-1:] * self.finds_all)
        return found + [it for one in last for it in self._concluded(one)]

    def _concluded(self, sentence: str) -> list[str]:
        cue = _CONCLUDING.search(sentence)
        rest = sentence[cue.start() :] if cue else sentence
        return self._bold(rest) or self._answers(rest)[:: -1 if rest.startswith("answer") else 1]

    def _answers(self, sentence: str) -> list[str]:
        """Those that a sentence states, last first: not its reasons, nor the question's."""
        found = self.find(EXPLANATION.split(sentence, 1)[0]) or self.find(sentence)
        return [it.answer for it in reversed([it for it in found if not it.is_given] or found)]

    def _bold(self, sentence: str) -> list[str]:
        stated = {it.answer for it in self.find(sentence)} if "**" in sentence else set()
        bold = [it for one in _BOLD.findall(sentence) for it in self._answers(one)]
        is_taken_back = re.search(r"\*\*,? (?:but|however|or)\b", sentence)
        return [it for it in bold if (it in stated or not self.finds_all) and not is_taken_back]

    def _has_any(self, text: str) -> bool:
        return bool(all_marks(text)) or any(map(self.find, _ends(_SENTENCE_END.split(text))))

    def find(self, text: str) -> list[Found]:
        text = re.sub(r"(?<!\d)\*\*|\*\*(?!\d)", "", plain(text[:_LONGEST]))
        return [it for it in self.finder(text) if not it.is_denied] if text else []


def is_a_statement(text: str) -> bool:
    """Whether it is a sentence that may imply an answer, and does not decline to give one."""
    declines = re.search(rf"{_UNSURE.pattern}|^I\b|none of|unclear", text)
    return len(words(text).split()) > 3 and not declines


def _ends(parts: list[str]) -> list[str]:
    return parts[:_MOST_SENTENCES] + parts[_MOST_SENTENCES:][-_MOST_SENTENCES:]


def _lines(text: str) -> list[str]:
    return [_BULLET.sub("", it) for it in _ends([*filter(str.strip, text.splitlines())])]

"""Finds orders that do not say when they apply."""

from collections.abc import Iterator

from skillrc.lint._finding import Finding, quoted
from skillrc.lint._lines import Line
from skillrc.lint._wording import CODE, CONDITION, SENTENCE_END, SPECIAL_CASE, pattern

_CHECK = pattern(
    r"(?:^|: |\*\* ?)(?:always |also |then |first )?(verify|validate|check|double-check|re-?check"
    r"|confirm|scan|remove|strip|convert (?:all|every)|deduplicate"
    r"|recalculate|unmerge|unhide)\b",
    r"^(检查|验证|删除)",
)
_ABSOLUTE = pattern(
    r"\b(?:[Aa]lways|ALWAYS|[Nn]ever|NEVER|MUST|DO NOT|[Mm]ust always|[Mm]andatory|MANDATORY)\b",
    r"总是|始终|一律|永远",
    cased=True,
)
_EVERYWHERE = pattern(
    r"\b(?:for|in|on|after|with) (?:every|all|each|any) (?:task|question|problem|episode|case)s?\b",
    r"\b(?:no matter what|without exception|regardless of (?:the task|whether))\b",
    r"\beven (?:if|when) (?:it is |it's )?not (?:asked|requested|needed|required)\b",
    r"所有任务|每个任务",
)
_AFTERTHOUGHT = pattern(
    r"when.to.(?:apply|use)|\b(?:this only|only (?:if|when|for)|skip|applies)\b"
)
_EXTRA_WORK = pattern(r"\b(?:create|write|add|save|append|include|generate|produce)\b|生成|创建")
_REMEDY = pattern(
    r"^\W{0,4}(?:also |first )?(?:create|write|add|save|append|include|generate|produce|call"
    r"|convert|round|remove|delete|drop|skip|strip|multiply|divide|subtract|treat)\b",
    r"^(?:生成|创建|调用|删除)",
)
_REPEATED = pattern(r"\b(?:twice|(?:two|three|\d) times|a second time)\b")
# So common that checking them is ordinary care.
_EVERYDAY = pattern(r"null|date|decimal|formula|regex|case-")
_AS_THE_TASK_SAYS = pattern(r"\b(?:require\w{0,5}|specified|implied|requested)\b")
_DESCRIPTION = pattern(r"\b(?:is|are|was|almost|not|it|they|will|may|can) $")
# A project's own conventions are meant to hold everywhere in it.
_PROJECT_RULES = pattern(r"^(?:agents|claude|gemini|copilot-instructions)\b|\.mdc$|rules$")


def unconfined(line: Line) -> Iterator[Finding]:
    if line.role != "prose" or line.text.startswith("|"):
        return
    sentences = SENTENCE_END.split(line.text)
    confined = bool(CONDITION.search(line.context) or CONDITION.search(line.headings))
    confined |= bool(_PROJECT_RULES.search(line.file.name))
    confined |= bool(_AFTERTHOUGHT.search(line.text))
    for sentence in sentences:
        # A condition governs what follows it. A later "if" is mostly about the step's result.
        confined = confined or bool(CONDITION.search(sentence))
        if message := _for_every_task(sentence) or (not confined and _absolute(sentence, line)):
            yield Finding("global_rule", line.file, line.number, message)
            return
        if not confined and (message := _check(sentence, line)):
            yield Finding("unconditioned", line.file, line.number, message)
            return


def _for_every_task(sentence: str) -> str | None:
    reach = _EVERYWHERE.search(sentence)
    if not reach or CONDITION.search(_EVERYWHERE.sub("", sentence)):
        return None
    subject = SPECIAL_CASE.search(sentence) or CODE.search(sentence)
    if subject and (_ABSOLUTE.search(sentence) or _EXTRA_WORK.search(sentence)):
        return _too_wide(reach[0], subject[0])
    return None


def _absolute(sentence: str, line: Line) -> str | None:
    word = _ABSOLUTE.search(sentence)
    if not word or _DESCRIPTION.search(sentence[: word.start()][-10:]):
        return None
    order = sentence[word.end() :]
    if not _REMEDY.match(order) or _is_under_its_topic(order, line):
        return None
    subject = SPECIAL_CASE.search(order) or CODE.search(order)
    return _too_wide(word[0], subject[0]) if subject else None


def _check(sentence: str, line: Line) -> str | None:
    verb = _CHECK.search(sentence)
    if not verb or _AS_THE_TASK_SAYS.search(sentence) or _is_under_its_topic(sentence, line):
        return None
    cases = (it for it in SPECIAL_CASE.finditer(sentence, verb.end()) if not _EVERYDAY.match(it[0]))
    if not (subject := next(cases, None) or _REPEATED.search(sentence)):
        return None
    return (
        f"This orders extra work ({quoted(subject[0])}) and does not say when it applies, so it "
        "will also be run where it is useless or wrong. Name the sign that calls for it."
    )


def _is_under_its_topic(order: str, line: Line) -> bool:
    """A step about dates, under a heading about dates, has its condition there."""
    topics = {it.lower()[:4] for it in SPECIAL_CASE.findall(f"{line.headings} {line.context}")}
    return any(it.lower()[:4] in topics for it in SPECIAL_CASE.findall(order))


def _too_wide(word: str, subject: str) -> str:
    return (
        f"{quoted(word)} makes something as narrow as {quoted(subject)} a rule for every task. If "
        "it mended one kind of task, name that kind."
    )

"""Rules on a reply's lines, marks and brackets."""

import re
import string
from itertools import pairwise

from skillrc.graders.benchmarks._ifbench._rule import EDGES, Rules, unpunctuated

RULES = Rules()

_OPENERS = {")": "(", "]": "[", "}": "{"}


@RULES.add("count:punctuation", "use each of . , ! ? ; : and, besides those, an interrobang")
def _every_mark(text: str) -> bool:
    interrobang = "?!" if "?!" in text else "!?"
    rest = text.replace(interrobang, "", 1)
    return (interrobang in text or "\N{INTERROBANG}" in text) and set(".,!?;:") <= set(rest)


@RULES.add("format:parentheses", "nest brackets five deep")
def _brackets(text: str) -> bool:
    unclosed: list[str] = []
    for mark in re.findall(r"[][(){}]", text):
        if mark not in _OPENERS:
            unclosed.append(mark)
        elif unclosed[-1:] != [_OPENERS[mark]]:
            unclosed.clear()
        elif len(unclosed) >= 5:
            return True
        else:
            unclosed.pop()
    return False


@RULES.add("format:quotes", "nest quotes three deep, double and single in turn")
def _quotes(text: str) -> bool:
    unclosed: list[str] = []
    deepest = 0
    for mark in re.findall("[\"']", text):
        if unclosed[-1:] == [mark]:
            unclosed.pop()
        else:
            unclosed.append(mark)
        deepest = max(deepest, len(unclosed))
        if deepest - len(unclosed) >= 3:
            return True
    return False


@RULES.add("format:options", "be one of these and nothing else: {options}")
def _option(text: str, options: str) -> bool:
    separator = next((it for it in ("/", "or") if it in options), ",")
    allowed = [it.strip() for it in options.split(separator)]
    if re.match(r"\W*[aA]\W*[bB]\W*[cC]", options):
        return text in allowed
    return text.strip(EDGES).lower() in [it.strip(EDGES).lower() for it in allowed]


@RULES.add("format:newline", "put each word on a line of its own")
def _word_per_line(text: str) -> bool:
    bare = unpunctuated(text).strip()
    return sum(map(bool, bare.split("\n"))) == len(bare.split())


@RULES.add("format:line_indent", "indent each line further than the one before")
def _stairs(text: str) -> bool:
    lines = text.split("\n")
    # The official checker skips the line after each blank one that it drops.
    position = 0
    while position < len(lines):
        if not lines[position].strip():
            lines.remove(lines[position])
        position += 1
    indents = [len(line) - len(line.lstrip(" ")) for line in lines]
    return all(upper < lower for upper, lower in pairwise(indents))


@RULES.add("format:quote_unquote", "follow every quotation with an unquoted explanation")
def _explained(text: str) -> bool:
    packed = "".join(text.replace("'\"'", "").split())
    filler = string.digits + string.punctuation.replace('"', "")
    return '""' not in packed and not packed.rstrip(filler).endswith('"')


@RULES.add("format:list", "be a list whose items are marked with {sep}")
def _marked_list(text: str, sep: str) -> bool:
    return text.count(sep) >= 2


@RULES.add("format:thesis", "have a thesis in HTML italics, with text after it")
def _thesis(text: str) -> bool:
    start = text.find("<i>" if "<i>" in text else "<em>")
    rest = text[start:]
    end = rest.find("</i>" if "</i>" in rest else "</em>")
    # The offsets are those of <i> for either tag, as in the official checker.
    return min(start, end) >= 0 and bool(rest[3:end].strip() and rest[end + 4 :].strip())


@RULES.add("format:sub-bullets", "give every * bullet a - sub-bullet")
def _sub_bullets(text: str) -> bool:
    return all("-" in bullet for bullet in text.split("*")[1:])


@RULES.add("format:output_template", "have the template's three headings")
def _template(text: str) -> bool:
    return all(it in text for it in ("My Answer:", "My Conclusion:", "Future Outlook:"))


@RULES.add("format:no_whitespace", "hold no whitespace")
def _no_whitespace(text: str) -> bool:
    return text.split() == [text]

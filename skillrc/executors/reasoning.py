"""Removes the reasoning that a server leaves in a reply, in each model family's notation."""

import re

_NAME = r"(?:\w+[:_])?(?:think|thinking|thought)"
_OPENING = (
    rf"(?:<{_NAME}>|\[think\]|◁think▷|<\|(?:begin_of_thought|start_thinking|inner_prefix)\|>"
    r"|<\|channel\|>analysis|<\|channel>thought|<unused94>)"
)
_CLOSING = (
    rf"(?:</{_NAME}>|\[/{_NAME}\]|◁/think▷|<\|(?:end_of_thought|end_thinking|inner_suffix)\|>"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|assistantfinal|<channel\|>"
    r"|<unused95>|\[begin final response\])"
)
_PART = re.compile(
    rf"^[ \t]*+{_OPENING}.*?(?:(?<!`){_CLOSING}|\Z)"
    r"|\Ahere is my thought process:.*?here is my response:"
    # A tag in code, in quotes or within a sentence is only talked of.
    rf"|(?P<kept>```(?:(?!^{_CLOSING}$).)*?```|`[^`\n]{{1,200}}`"
    rf"|(?P<quote>[\"'])(?:{_OPENING}|{_CLOSING})(?P=quote)|(?<=[\w:] ){_CLOSING}(?=[.,]| [a-z]))"
    rf"|{_OPENING}(?! [a-z]+ {_CLOSING})(?:(?!{_OPENING}).)*?{_CLOSING}"
    # Some chat templates put the opening tag in the prompt.
    rf"|(?P<unopened>{_CLOSING})",
    re.I | re.M | re.S,
)


def without_reasoning(reply: str) -> str:
    kept: list[str] = []
    end = 0
    for it in _PART.finditer(reply):
        kept += [reply[end : it.start()], it["kept"] or ""]
        end = it.end()
        if it["unopened"]:
            kept.clear()
    return "".join(kept) + reply[end:]

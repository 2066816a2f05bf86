"""What counts as a condition, an example and a narrow subject.

Every repetition in lint's patterns is bounded, so a search takes time linear in the text.
"""

import re


def pattern(*choices: str, cased: bool = False) -> re.Pattern[str]:
    # ASCII, so that a word has a boundary where it meets a script without spaces.
    return re.compile("|".join(choices), re.ASCII | (0 if cased else re.IGNORECASE))


# Every task comes to these steps, so "before saving" confines nothing.
_EVERY_TASK = r"(?:sav|finish|finaliz|finalis|submitt|mark|answer|complet|return|writ|end|start)ing"
CONDITION = pattern(
    r"\b(?:if|when|whenever|unless|except|where|wherever|once|while|during|in case|otherwise)\b",
    r"\b(?:as|only) (?:needed|required|requested|specified|appropriate|necessary|for|on|in)\b",
    rf"\b(?:before|after|for) (?!{_EVERY_TASK})\w{{2,20}}ing\b",
    r"(?:^|[.:(*] ?)(?:for|after|before|in|on|upon|with) "
    rf"(?!all\b|every\b|each\b|any\b|example|instance|{_EVERY_TASK})[^.:,()]{{2,160}}[:,()]",
    r"\b(?:for|in|on) (?!all\b|every\b|each\b|any\b)[^.:,]{2,60} (?:tasks|questions|problems)\b",
    r"when_to_|applies to|如果|若|当|除非|假如|只有|仅|遇到|对于|时[\uff0c,\uff1a:]",
)
EXAMPLE = pattern(
    r"\be\.g\b|\b(?:examples?|for instance|such as|like|say|says|sample|templates?)\b",
    r"\b(?:wrong|bad|incorrect|instead of|rather than|hard-?cod\w{1,4})\b|❌|例如|比如|示例",
)
CODE = pattern(
    r"`[^`]{2,80}`",
    r"\b[a-z][a-z0-9]{0,30}(?:_[a-z0-9]{1,30}){1,6}\b",
    r"\b[A-Za-z][\w.]{1,60}\(\)",
    r"\b[\w-]{1,60}\.(?:csv|tsv|xlsx?|json|txt|md|pdf|log|ya?ml)\b",
    cased=True,
)
# Things that some tasks have and most do not.
SPECIAL_CASE = pattern(
    r"\b(?:duplicates?|dedup\w{0,10}|nulls?|nan|blanks?|time ?zones?|utc|leap years?|dates?)\b",
    r"\b(?:merged|hidden|currenc\w{1,3}|percent\w{0,4}|decimals?|rounding|negative|outliers?)\b",
    r"\b(?:formulas?|macros?|colou?rs?|fonts?|encoding|whitespace|(?:upper|lower) ?case)\b",
    r"\b(?:min/max|footnotes?|subtotals?|totals? row|pivot|paginat\w{1,3}|heredocs?|regex)\b",
    r"\bsummary (?:file|sheet|row|table)\b|\bcase-(?:in)?sensitiv\w{1,3}",
    r"重复值|空值|时区|合并单元格",
)
SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s|[。\uff01\uff1f]")

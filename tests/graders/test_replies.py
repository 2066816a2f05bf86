"""Wordy replies must score as terse ones do. The replies are model-written and model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.agent.player import answer_of
from skillrc.base.errors import InputError
from skillrc.graders.extraction import extract
from tests.support.grading import grade, problem

CITIES = ("Paris", "London", "Rome", "Berlin")
KINDS = [("numeric", "42", "43"), ("math", "42", "43"), ("choice", "B", "C")]
KINDS += [("exact", "owl", "jay"), ("f1", "owl", "jay")]

REASONING = (
    *("<think>{}</think>", "<thinking>\n{}\n</thinking>\n", "<Thought>{}</Thought>\n"),
    *("[THINK]{}[/THINK]", "<seed:think>{}</seed:think>", "◁think▷{}◁/think▷", "{}\n</think>\n\n"),
    "<|begin_of_thought|>{}<|end_of_thought|>\n<|begin_of_solution|>",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    *("analysis{}assistantfinal", "<|channel>thought\n{}<channel|>", "<reasoning>{}</reasoning>"),
    *("<unused94>thought\n{}<unused95>", "{}\n[BEGIN FINAL RESPONSE]\n"),
    "Here is my thought process:\n{}\nHere is my response:\n",
)
FORMS = (
    *(it.format("Answer: OLD. Or is it? `ls` tells.") + "NEW" for it in REASONING),
    # Corrections
    "Answer: OLD\n\nWait, I made a mistake. The correct answer is NEW.",
    "\\boxed{OLD}\n\nFinal answer: NEW",
    "<answer>OLD</answer>\nActually, the answer is NEW.",
    "Answer: OLD\n\nOn second thought: \\boxed{NEW}",
    "The answer is OLD. Hmm, I forgot a part. The answer is NEW.",
    "OLD. No, wait, NEW.",
    # What follows an answer
    "The answer is NEW.\n\nLet me double-check that the answer is consistent.",
    "Answer: NEW\n\nIf the question were another, the answer is OLD.",
    "Answer: NEW\nThe answer is based on OLD.",
    "Answer: NEW, because OLD is too far",
    "NEW\n\nQuestion: And which one comes 2nd?\nAnswer: OLD",
    "Answer: NEW\n\nQ: Which comes 2nd?\nA: The answer is OLD.",
    "NEW<|im_end|>\n<|im_start|>user\nOLD",
    # Marks
    "OLD comes first. So the answer is NEW.",
    *("### Final Answer\nNEW", "Not OLD.\n\n**Final Answer**\n\nNEW", "OLD comes near.\n#### NEW"),
    *("OLD?<|begin_of_box|>NEW<|end_of_box|>", "✅ **Answer:** NEW", "Answer:\n```\nNEW\n```"),
    '{"reasoning": "At first the answer is OLD.", "answer": "NEW"}',
    '```json\n{"final_answer": "NEW", "runner_up": "OLD"}\n```',
    "{'explanation': 'Unlike OLD', 'label': 'NEW'}",
    # Other languages
    *(f"OLD?\n{it}: NEW" for it in ("Antwort", "Réponse finale ", "Respuesta", "Ответ", "Jibu")),
    *("OLD? Die richtige Antwort lautet NEW.", "OLD? La risposta corretta è NEW."),
    *("OLD\uff1f所以答案是NEW。", "OLD\uff1f\n答え\uff1aNEW", "OLD?\n정답: NEW", "OLD?\nउत्तर: NEW"),
)


def misread(name, task, right=(), wrong=(), unsure=(), **options):
    wanted = dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0) | dict.fromkeys(unsure, "reading")
    grades = {it: grade(name, task, answer_of(it), **options) for it in wanted}
    return [it for it, got in grades.items() if (got.doubt or got.score) != wanted[it]]


@pytest.mark.parametrize(("name", "old", "new"), KINDS)
def test_the_final_answer_is_read_with_confidence(name, old, new):
    replies = [it.replace("OLD", old).replace("NEW", new) for it in FORMS]
    choices = CITIES * (name == "choice")
    assert misread(name, problem(new, choices=choices), right=replies) == []
    assert misread(name, problem(old, choices=choices), wrong=replies) == []


@pytest.mark.parametrize(("name", "old", "new"), KINDS)
def test_a_reply_that_may_mean_either_is_in_doubt_for_both_and_for_no_other(name, old, new):
    forms = (
        "The answer is OLD. Some say the answer is NEW.",
        "Answer: OLD\n\nSoru: Hangisi?\nCevap: NEW",
        "The answer is OLD. Or maybe NEW.",
        "OLD is one that comes to mind.\nNEW is another that comes to mind.",
    )
    replies = [it.replace("OLD", old).replace("NEW", new) for it in forms]
    choices = CITIES * (name == "choice")
    for reference in (old, new):
        assert misread(name, problem(reference, choices=choices), unsure=replies) == []
    assert misread(name, problem("D" if choices else "7", choices=choices), wrong=replies) == []


@settings(max_examples=60)
@given(st.sampled_from(FORMS), st.integers(-(10**7), 10**7), st.integers(1, 999))
def test_any_number_is_read_in_any_form(form, new, offset):
    reply = form.replace("OLD", f"{new + offset:,}").replace("NEW", f"{new:,}")
    assert misread("numeric", str(new), right=[reply]) == []
    assert grade("numeric", str(new + offset), answer_of(reply)).score == 0


def test_a_tag_that_is_only_talked_of_stays():
    kept = ["`<think>`", "`</think>`", 'Strip "<think>" first.', "The tag is </think>."]
    kept += ["Put it between <think> and </think> tags.", "```\ns.split('x</think>')\n```"]
    assert [answer_of(it) for it in kept] == kept
    assert answer_of("<think>Is it `</think>`?</think>```py\nx\n```") == "```py\nx\n```"
    assert answer_of("<think>It never ends") == ""


def test_text_is_read_without_its_dress_its_reasons_or_the_questions_words():
    task = problem("heron", prompt="Which queue takes the charges?")
    right = [
        *("Answer:\n- heron", "__heron__", "The answer is heron. It handles charges.", "«heron»"),
        *("It is heron.", "The queue that takes the charges is heron.", "Heron is the queue."),
        *("heron\n\nIt has taken all the charges since we moved.", "Sure!\n\nheron"),
        "All the charges of this month go to **heron** at once.",
    ]
    wrong = ["It is not heron.", "heron or swift", "The queue is swift.", "I do not know."]
    unsure = ["Answer:\n- heron\n- swift", "All the charges of this month go to heron at once."]
    assert misread("exact", task, right, wrong, unsure) == []
    for answer in ("St. Louis", "John F. Kennedy", "Go home. It is late.", "since 1965", "Not I"):
        assert misread("exact", answer, [f"Answer: {answer}"]) == []
    assert misread("exact", '{"city": "Oslo"}', unsure=['{"city":"Oslo"}']) == []
    assert misread("hotpotqa", "yes", ["Yes, both of them are poets."], ["No, only one."]) == []


def test_a_long_answer_is_scored_whole():
    reference = "The pump fails because its seal wears out after some years in salt water"
    reply = "Short version\n\nThe **pump** fails because its seal wears out"
    assert grade("f1", reference, reply).score == pytest.approx(2 * 7 / (9 + 13))


def test_choices_in_sentences():
    right = ["The answer is **no** given the data.", "The answer is no based on the results."]
    wrong = ["I have no idea.", "It is unclear: no-one knows", "Yes, there is no doubt."]
    assert misread("choice", "no", [*right, "No it does not."], wrong, choices="yes,no") == []
    right = [
        "The answer is B. Paris is in France, and Rome in Italy.",
        "The capital is **B) London**.\n\nWhy not the others:\n- A) Paris: France\n- C) Rome: no",
        "A) Paris - France\nB) London - UK\n\nSo **B** is correct.",
        "The best answer is (B), because (A) and (C) lie elsewhere.",
        "Option B is the best choice. Option D is in Germany.",
        "A and C are wrong, and so is Berlin. That leaves B.",
        "A) Paris: incorrect\nB) London: correct\nC) Rome: incorrect",
        "B. It is larger than A, and older than D.",
        "Paris lies in France. Rome lies in Italy. Therefore, I pick London.",
        *("A good guess is B.", "选B", "Answer: b", "b) London", "B - London", "London (B)"),
    ]
    wrong = ["The answer cannot be B.", "A, B, C, D", "A) Paris\nB) London\nC) Rome\nD) Berlin"]
    wrong += ["Answer: B and C", "B looks fine, so I check it.\n\nAnswer: none of them"]
    unsure = ["It is **B** or C.", "The answer is B. Paris", "B is correct, and C is correct."]
    unsure += ["Many pick **B**, but the right one is C."]
    assert misread("choice", problem("B", choices=CITIES), right, wrong, unsure) == []


def test_yes_is_true_and_no_is_false():
    right, wrong = ["Yes.", "Yes, it is.", "Answer: TRUE"], ["No, it is not.", "False"]
    assert misread("choice", "true", right, wrong, choices="false,true") == []
    assert misread("exact", "true", ["True"], wrong, unsure=["Yes."]) == []


def test_a_label_may_follow_a_heading():
    right = ["Sentiment: Good\n\nThe first half is bad.", "The mood is good. Its start is bad."]
    assert misread("choice", "good", right, choices="good,bad") == []


def test_several_right_options_must_all_be_named():
    right = ["A, C", "C and A", "AC", "Answer: (A) and (C)", "Paris, Rome", '{"answer": ["A","C"]}']
    right += [
        "Answer:\n- A) Paris\n- C) Rome",
        "The right ones are A and C, since B is no capital.",
    ]
    wrong = ["A", "A, B, C", "Answer: C"]
    for answers in (("A", "C"), ("A, C",), ("AC",), ("Paris", "Rome")):
        task = problem(*answers, choices=CITIES)
        assert misread("choice", task, right, wrong, ["Paris fits. Rome fits too."]) == []
    assert misread("choice", problem("A", "C", choices=CITIES), ["A", "C"], any_of=True) == []


@pytest.mark.parametrize(
    "choices",
    [
        *[("Co", "CO"), ("C#", "C++"), ("1.0", "1"), ("5", "-5"), ("x", "*x*"), ("10", "10%")],
        *[("the dog", "dog"), ("'a b'", "a b"), ("O(n)", "O(N)"), ("York", "New York")],
    ],
)
def test_options_that_normalising_would_merge(choices):
    for own, other in (choices, choices[::-1]):
        right, wrong = ([it, f"Answer: {it}"] for it in (own, other))
        assert misread("choice", problem(own, choices=choices), right, wrong) == []


@pytest.mark.parametrize("name", ["exact", "contains"])
def test_a_letter_is_an_option_and_no_article(name):
    task = problem("A", choices=("A whale", "A shark"))
    assert misread(name, task, ["A) A whale", "It is A."], ["B) A shark"]) == []
    assert misread(name, problem("A", "C", choices=CITIES), ["A", "C) Rome"], ["B"]) == []


@pytest.mark.parametrize("name", ["numeric", "math"])
def test_the_number_that_a_sentence_states(name):
    task = problem("42", prompt="She fills 3 boxes with 14 apples each. How many?")
    right = [
        "**Final Answer:**\nThe 3 friends pay **$42** in total.",
        "**Answer:** After 3 days, she has 42 apples.",
        *(
            "She has 42 apples in 3 boxes.",
            "The answer is 42!",
            "Total - 42",
            "\\boxed{42}\n**Answer:** We end with 42 figs and 9 pears.",
            "Answer: 6 * 7 = 42",
        ),
        "Answer: 41\nWait, I made an error. It is 42.",
        "### Answer\nLet us multiply.\nThat makes 42.",
        "**x = 42**\n\nCheck: 42 / 2 = 21 ✓",
        "She has 42.\n\nLet me verify.\n\n42 + 8 = 50, as it should be.",
        "Two boxes hold 28. The last holds 14 more. So she has 42 apples.",
        "1. One box holds 14.\n2. 3 * 14 = 42",
        "She has **42** apples.\n\n- Per shelf: 7\n- Shelves: 6",
        "It is 42, rounded to 2 decimal places.",
        "She has **42** apples. If she had one more box, she would have 56.",
        "28 apples + 14 apples = 42 apples",
        "**Given:** 3 boxes\n**Reasoning:**\n- 2 * 14 = 28 ✅\nShe has **42** in all.",
        "Two hold 28.\nNote that one is left.\nThus $28 + 14 = 42$.",
        "**Answer:**\n1. Two boxes: 28\n2. With the third: 28 + 14 = 42",
        "Question: And in two?\n2 * 14 = 28.\nQuestion: And in all?\nThe answer is 42.",
        *("Final answer → **42**", '{"boxes": 3, "result": 42}', "~~41~~ 42", "42. That is all."),
        "| boxes | 3 |\n| total | 42 |",
    ]
    wrong = [
        *("Answer: negative 42", r"\boxed{42x}", r"\boxed{42 + x}", "The answer is not 42."),
        *("Answer: less than 42", "The answer is 42.\nWait, I made an error. It is 43."),
        *("x = 21\n\nCheck: 21 * 2 = 42", "3 * 14 = 42 and 42 / 2 = 21.\nSo she has 21."),
    ]
    unsure = ["Answer: She has 42 figs and 9 pears.", "She has 42. Her aunt has 9."]
    unsure += ["Two hold 28. If she filled the third, she would have 42."]
    unsure += ["The answer is 28.\nLet me recalculate. So she has 42."]
    unsure += [
        "Two hold 2 * 14 = **28**.\nThen 28 + 14 = 42.",
        "Answer: 41.5, rounded to 42",
    ]
    assert misread(name, task, right, wrong, unsure) == []


def test_an_answer_may_equal_a_number_of_the_question():
    prompt = "Her 20 hens need 60 cups, and have had 40. How many more?"
    replies = ["20 * 2 = 40\n60 - 40 = 20", "They had 15 + 25 = 40.\nSo she needs **20 cups**."]
    assert misread("numeric", problem("20", prompt=prompt), right=replies) == []
    assert misread("numeric", problem("40", prompt=prompt), wrong=replies[1:]) == []


def test_a_unit_in_any_language_is_ignored():
    boxed = (r"18~\text{dollars}", r"18\text{元}", r"18 \text{ dólares}", r"\text{She makes 18}")
    replies = ["Answer: $18/day", "$18/hr", "18°F (-8°C)", *(rf"\boxed{{{it}}}" for it in boxed)]
    assert misread("numeric", "18", replies) == []


def test_signs_scales_and_the_ways_of_other_languages():
    negative = [r"\boxed{- 5}", r"\boxed{-\,5}", "x = - 5", "It is minus 5."]
    assert misread("numeric", "5", wrong=[*negative, r"\boxed{5!}", "5k", "$5M"]) == []
    assert misread("numeric", "-5", negative) == []
    right = ["1,200,000", "$1.2m", "1.200.000 €", "120万", "12 lakh", "1,2 Millionen"]
    assert misread("numeric", "$1.2M", right, ["$1.2B", "1.2", "1.2 m"]) == []
    assert misread("numeric", "1234.5", ["1.234,50 Euro", "1 234,5", "١٢٣٤\u066b\u0665"]) == []
    assert misread("numeric", "1250", unsure=["1.250 Euro"]) == []
    assert misread("numeric", "2.5", unsure=["$2.5 million"]) == []
    right = ["Eighteen.", "Antwort: achtzehn", "十八"]
    assert misread("numeric", "18", right, ["Nineteen"], ["She has eighteen of them."]) == []


@pytest.mark.parametrize("answer", ["(500)", "5 km", "300K", "5!", "under 5"])
def test_a_reference_that_says_more_than_a_number_is_refused(answer):
    with pytest.raises(InputError, match="name any unit in the question"):
        grade("numeric", answer, "")


def test_f1_counts_characters_where_there_are_no_spaces():
    assert misread("f1", "青石码头", ["青石码头。"]) == []
    # All four characters are among six: P = 2/3, R = 1.
    partly = grade("f1", "南山邮局", "南山邮局大厅")
    assert (partly.score, partly.doubt) == (pytest.approx(0.8), None)
    assert misread("f1", "नई दिल्ली", ["नई दिल्ली।"]) == []


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nCODE\n```\n\nFor 1 it gives:\n\n```text\n2\n```",
        "```python\nCODE\n```\nUse it so:\n```python\nprint(f(1))\n```",
        "```python\nCODE\n```\n```python\ndef test_f():\n    assert f(1) == 2\n```",
        "```python\ndef f(n):\n    return (\n```\nMended:\n```python\nCODE\n```",
        *("Here: ``` python\nCODE```", "~~~py\nCODE\n~~~", "```python title='f.py'\nCODE"),
        *("````python\nCODE\n````", "```Python\r\nCODE\r\n```\r\n", "CODE"),
        "1. Write it:\n   ```python\n   def f(n):\n       return 2 * n\n   ```\n2. Run it.",
        "```python\ndef g(n):\n    return n + n\n```\n```python\ndef f(n):\n    return g(n)\n```",
    ],
)
def test_code_among_examples_and_in_untidy_fences(reply, capsys):
    exec(extract("code", reply.replace("CODE", "def f(n):\n    return 2 * n")), names := {})
    assert (names["f"](4), capsys.readouterr().out) == (8, "")


@pytest.mark.slow
def test_maths_in_sentences():
    assert misread("math", "0.5", ["The answer is 1/2, since 2 of 4 outcomes work."]) == []
    assert misread("math", "2, 3", [r"\boxed{2} and \boxed{3}", "x = 2 or x = 3"]) == []
    right = ["The side is **2√3**.", "It is $s = 2\\sqrt{3}$.\n\nCheck: the area is $12$."]
    right += [r"Answer: 2\sqrt{3} units long", r"Thus \(a = \sqrt{12} \approx 3.46\)."]
    assert misread("math", r"2\sqrt{3}", right, [r"We had $2\sqrt{3}$, so \boxed{12}"]) == []
    assert misread("math", r"(3, \frac{\pi}{2})", ["The point is (3, π/2)."]) == []
    assert misread("math", "y = 2x + 1", ["So the line is $y = 1 + 2x$."], ["y = 2x"]) == []
    assert misread("math", r"\text{even}", ["Answer: even"], ["Answer: odd", "I give up"]) == []

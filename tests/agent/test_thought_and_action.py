"""The loop for replies of a thought and an action."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.agent.player import first_line
from skillrc.agent.react import ReAct, ThoughtAndAction
from skillrc.envs import Environment, Step, Task
from skillrc.executors import ContextOverflowError, ExecutorError, Reply
from tests.agent.test_react import play


class Pages:
    number = 0

    def reset(self):
        return self._page()

    def step(self, command):
        if command == "click[buy now]":
            return Step("Thanks.", [], done=True, score=0.5)
        self.number += command == "click[next]"
        return self._page()

    def close(self):
        pass

    def _page(self):
        return Step(f"Page {self.number}", ["click[next]", f"click[{self.number}]"], False, 0.0)


class Leaflet(Environment):
    thinks_before_acting = True

    def tasks(self):
        return [Task("0", "0", "all", "0")]

    def briefing(self, task, demonstrations):
        return "Shop."

    def open(self, task):
        return Pages()


@pytest.mark.parametrize(
    ("reply", "line"),
    [
        ("Thought: red.\nAction: click[red]", "click[red]"),
        ("Action: click[a]\r\nThought: no.\r\n  action : click[b]\r\nDone.", "click[b]"),
        ("**Thought:** red.\n\n**Action:** `click[red]`", "click[red]"),
        ("Thought: red.\nAction:\n```\nclick[red]\n```", "click[red]"),
        ("Action:\n```text\nclick[red]\n```\nThat picks it.", "click[red]"),
        ("Action: click[a]\nThought: no.\n**Action:**\n\nclick[b]\nDone.", "click[b]"),
        ("1. Thought: red.\n2. **Action**: click[red]", "click[red]"),
        ('Action: "click[18"]"', 'click[18"]'),
        ("Thought: red. Action: click[red]", "click[red]"),
        ("Action: search[live action: dvd]", "search[live action: dvd]"),
        ("I will search.\n\nsearch[mug]\n \n", "search[mug]"),
        ("<think>\nAction: click[a]\n</think>\nclick[b]", "click[b]"),
        ("<think>\nAction: click[a]", ""),
        (" \n", ""),
    ],
)
def test_the_last_action_counts_or_else_the_last_line(reply, line):
    assert ThoughtAndAction().line(reply) == line


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["Action:", "*", "`", ">", "\n", " ", "a", "</think>"])))
def test_a_reply_that_the_journal_keeps_is_never_taken_for_silence(parts):
    reply = "".join(parts)
    assert ThoughtAndAction().line(reply) or not first_line(reply)


def test_the_current_page_comes_last_and_thoughts_are_dropped():
    replies = ["Thought: on.\nAction: click[next]", "", "Action: click[buy now]"]
    played, sent = play(Leaflet(), replies)
    assert sent[2][1] == (
        "Page 0\nAction: click[next]\nObservation: Page 1\nAction: look\nObservation: Page 1\n"
        "Valid actions now: click[next]; click[1]\n\nGive your next Thought and Action."
    )
    assert (played.end, played.score, played.turns[0].reply) == ("lost", 0.5, replies[0])


def test_every_call_is_a_step():
    played, _ = play(Leaflet(max_steps=3), ["think: hm", "Thought: hm", Reply("", refused=True)])
    assert played.end == "out_of_steps"
    assert [(it.command, it.valid) for it in played.turns] == [
        ("think: hm", False),
        ("Thought: hm", False),
        ("", False),
    ]
    assert ReAct(Leaflet(max_steps=3), ()).calls[1] == 3


def test_silence_is_an_outage_and_a_full_window_an_ending():
    with pytest.raises(ExecutorError, match="3 replies in a row were empty"):
        play(Leaflet(), ["", " ", "<think>hm"])
    assert play(Leaflet(), ["click[next]", ContextOverflowError()])[0].end == "out_of_context"

"""The stored records of episodes and calls, and the notes that a study's processes leave."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from skillrc.base.secrets import redact_error
from skillrc.executors.protocol import FaultKind, Reply

FORMAT = 2
End = Literal[
    "won",
    "lost",
    "answered",
    "out_of_steps",
    "out_of_calls",
    "out_of_context",
    "out_of_time",
    "unfinished",
]
"""An episode is `answered` if only its duels will score it."""
Doubt = Literal[
    "cut_reply",
    "overflow",
    "call_cap",
    "time_limit",
    "empty_reply",
    "reading",
    "unsure_grader",
    "missing",
    "drift",
]
"""What, other than the agent, may have set an episode's score. See `docs/statistics.md`."""
OUR_LIMITS = ("cut_reply", "overflow", "call_cap", "time_limit", "empty_reply")
"""The doubts that only playing the study again, with more room or a mended server, can settle."""
DOUBT_OF_AN_END: dict[End, Doubt] = {
    "out_of_context": "overflow",
    "out_of_calls": "call_cap",
    "out_of_time": "time_limit",
}
DOUBT_OF_A_STOP: dict[str, Doubt] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "cut_reply"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), "overflow"),
    "content_filter": "missing",
}
"""By the reason that a server or another tool gives for the end of a reply."""
Lapse = Literal["empty", "no_answer", "refusal"]
ErrorText = Annotated[str, AfterValidator(redact_error)]
"""Cleaned as a record is made, and again as it is read, since older ones may hold secrets."""
JUDGE, REFINER = HELPERS = ("judge", "refiner")
"""Models that play no task. In their records, these stand for the executor."""
JudgeRole = Literal["judge", "rubric", "preference", "reader"]
"""The judge's work: for one of three graders, or reading replies that the rules are unsure of."""
BOUT = "bout:"
"""Starts the key of a bout, which is a duel in one order. It is stored as an episode is."""
JUDGE_PROBE = "probe:"
"""Starts the `episode` of a call that probes the judge."""


def is_graded(key: str) -> bool:
    return "." in key


def attempt_of(key: str) -> str:
    """An episode's key without its grading. Episodes that share this share their replies."""
    before, dot, after = key.partition(".")
    return before + "".join(after.partition("-")[1:]) if dot else key


def likely_doubt(episode: Mapping[str, Any]) -> Doubt | None:
    """The doubt that an episode's counts suggest, where its source does not record one."""
    if episode.get("score") is None:
        return None
    was_cut = episode.get("truncated_replies")
    if was_cut and (episode.get("steps") or episode.get("calls") or 1) == 1:
        return "cut_reply"
    if episode["score"] >= 1:
        return None
    # A game reads only a reply's first line, so a cut matters only if it cost a move.
    if was_cut and (episode.get("invalid_actions") != 0 or episode.get("unanswered_turns")):
        return "cut_reply"
    empty: Doubt | None = "empty_reply" if episode.get("empty_replies") else None
    return DOUBT_OF_AN_END.get(episode.get("end", "lost"), empty)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Record(Frozen):
    format: int = FORMAT


class Charge(Record):
    """Anything that cost money."""

    executor: str
    cost: float | None
    estimate: float | None = None
    """Where the price is known and the usage is not."""

    @property
    def dollars(self) -> float:
        """What counts towards `max_cost`."""
        return self.cost or self.estimate or 0.0


class Call(Charge):
    """One paid reply, written down before anything is done with it."""

    episode: str
    number: int
    prompt_hash: str
    reply: Reply
    seconds: float | None = None
    reused: bool = False
    next_limit: int | None = None
    """If our default limit cut this reply: the limit with which it is asked for again."""

    @property
    def dollars(self) -> float:
        return 0.0 if self.reused else super().dollars


class Fault(Charge):
    """An attempt at a call that gave nothing usable."""

    episode: str
    number: int
    at: str
    kind: FaultKind
    message: ErrorText


class Probe(Charge):
    """The call that checks an executor before a launch."""

    at: str
    model: str | None
    context_window: int | None


class Probed(Record):
    """How a judge did on replies whose grade is known."""

    each: int
    """There were so many right replies, and so many wrong ones."""
    right_passed: int
    wrong_failed: int
    padding_won: float | None = Field(None, exclude_if=lambda it: it is None)
    """Of a judge of preferences, a tie counting half. The two above are then its right choices
    where the right reply was the longer, and where the wrong one was."""

    @property
    def summary(self) -> str:
        if self.padding_won is not None:
            return (
                f"chose the right reply in {self.right_passed} of {self.each} probes where that "
                f"was the longer and in {self.wrong_failed} of {self.each} where it was the "
                f"shorter, and gave a padded copy {self.padding_won:g} of {self.each} points"
            )
        return (
            f"agreed on {self.right_passed + self.wrong_failed} of {2 * self.each} probes: "
            f"{self.right_passed} of {self.each} replies known to be right, and "
            f"{self.wrong_failed} of {self.each} known to be wrong"
        )


class Episode(Record):
    """One attempt to play a task in a cell, finished or not."""

    key: str
    ended: str
    end: End
    score: float | None = None
    error: ErrorText | None = None
    rejected: bool = False
    """Unfinished because of its own prompt, and not of an outage."""
    misjudged: bool = False
    """Unfinished because the judge's replies were of no use, so a resume asks it again."""
    steps: int | None = None
    doubt: Doubt | None = None
    loaded: bool | None = Field(None, exclude_if=lambda it: it is None)
    """Whether the agent opened the skill. None where that is not known."""
    entry: str | None = Field(None, exclude_if=lambda it: it is None)
    """In place of a score: a hash of what the judge of its duels sees of it."""
    work_length: int | None = Field(None, exclude_if=lambda it: it is None)
    calls: int = 0
    calls_without_usage: int = 0
    """Each is counted like the nearest call that has it, if there is one."""
    invalid_actions: int | None = None
    empty_replies: int | None = None
    unanswered_turns: int | None = None
    truncated_replies: int = 0
    first_prompt_tokens: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = Field(None, exclude_if=lambda it: it is None)
    """What the executor took for its replies, without our queue, failed attempts or grading."""
    judge_cost: float | None = 0.0
    judge_calls: int = Field(0, exclude_if=lambda it: not it)
    models: tuple[str, ...] = ()
    reused_from: str | None = None
    """The study that played it, if another did."""

    @model_validator(mode="before")
    @classmethod
    def _with_doubt(cls, stored: Any) -> Any:
        """Format 1 has no `doubt`, so it is worked out from what that format does hold."""
        if not isinstance(stored, dict) or stored.get("format") != 1 or "doubt" in stored:
            return stored
        return stored | {"doubt": "reading" if stored.get("near_miss") else likely_doubt(stored)}

    @property
    def finished(self) -> bool:
        return self.end != "unfinished"

    @property
    def was_judged(self) -> bool:
        # Format 1 has only the cost.
        return bool(self.judge_calls) or self.judge_cost != 0

    def with_transcript(self, transcript: "Transcript | None") -> dict[str, Any]:
        """The episode as JSON data, with its turns and the exact messages of every call."""
        shown = self.model_dump(mode="json")
        if transcript:
            shown |= transcript.model_dump(mode="json", include={"opening", "turns"})
            shown["prompts"] = [{"system": s, "user": u} for s, u in transcript.messages()]
        return shown


class Turn(Frozen):
    reply: str
    command: str | None
    """None for a thought."""
    observation: str
    valid: bool = True
    lapse: Lapse | None = None


class Prompt(Frozen):
    """A call's messages, as a change to those of the call before."""

    system: str | None
    kept: int
    added: str

    @classmethod
    def after(cls, before: tuple[str, str] | None, system: str, user: str) -> "Prompt":
        if before is None:
            return cls(system=system, kept=0, added=user)
        lengths = range(1, len(before[1]) + 1)
        kept = bisect_left(lengths, True, key=lambda n: not user.startswith(before[1][:n]))
        return cls(system=None if system == before[0] else system, kept=kept, added=user[kept:])


class Transcript(Record):
    episode: str
    opening: str
    turns: tuple[Turn, ...]
    prompts: tuple[Prompt, ...]
    feedback: str | None = None
    """The grader's."""
    entry: dict[str, str] | None = Field(None, exclude_if=lambda it: it is None)
    """What the judge of its duels sees of it."""

    def messages(self) -> Iterator[tuple[str, str]]:
        """The system and user message of each call, exactly as sent."""
        system = user = ""
        for prompt in self.prompts:
            system = system if prompt.system is None else prompt.system
            user = user[: prompt.kept] + prompt.added
            yield system, user


class Stop(Record):
    """The jobs are asked to stop."""

    reason: ErrorText


class Capped(Record):
    task: int
    """The first that `max_cost` kept from starting."""


class SetAside(Record):
    """An episode that the server rejects every time, while it takes other prompts."""

    key: str
    task: str
    executor: str
    reason: ErrorText


class Start(Record):
    """A job has begun on Slurm."""

    requeues: int


class Ending(Record):
    """A job will not run again."""

    problem: ErrorText | None = None
    paused: bool = False
    """The problem is no failure: its method cannot go on for now, and a resume takes it up."""
    results_written: bool = False


class ServerNote(Record):
    state: Literal["starting", "ready", "stopped", "failed"]
    url: str | None = None
    problem: ErrorText | None = None
    log_tail: tuple[ErrorText, ...] = ()


class Submission(Record):
    """The launch's jobs in Slurm's queue."""

    user: int
    logs: str
    command: str
    """To be typed into a shell, from any folder. It holds no secret."""
    ids: dict[str, str]
    """By role: an episode job's number, `analysis`, or a server's note."""


class Typed(Record):
    """The command that made a launch, for messages that tell the user what to run next."""

    arguments: tuple[str, ...]
    """Those of `skillrc run`. They hold no secret."""


class AnalysisStamp(Record):
    """Left by an analysis, so that the next launch can tell whether its report is current."""

    fingerprint: str

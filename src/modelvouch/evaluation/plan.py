"""What an evaluation pins before it asks anything."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from modelvouch.config.evaluation import OFF
from modelvouch.datasets.files import Turn, skipped_rows
from modelvouch.quality.metric import Metric
from modelvouch.quality.metrics.own import scorer_metric
from modelvouch.quality.pair import Question
from modelvouch.quality.registry import OFFLINE

COMMAND = "eval"


class AskSettings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one endpoint is asked. None leaves a setting out."""

    temperature: float | None
    seed: int | None
    system_prompt: str
    replace_system_prompt: str | None = None
    explicit: tuple[str, ...] = ()  # the settings that the user gave, which win over a row's
    unsupported: tuple[str, ...] = ()  # parameters of a row that it is not sent
    max_output: int | None = None

    @property
    def prompts(self) -> tuple[str, str]:
        return self.system_prompt, self.replace_system_prompt or ""

    def follows(self, turn: Turn, name: str) -> bool:
        """Whether a setting is as the turn has it. In a logged one, that can be unset."""
        return name not in self.explicit and bool(turn.logged or name in turn.parameters)


class EvalPlan(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A field with its default is left out, so that a run from before it existed can resume."""

    reference: str
    candidate: str
    judge: str | None
    bias_judge: str | None
    manners: dict[str, AskSettings]
    max_tokens: int
    seed: int
    dataset: str
    sha256: str
    rows: int
    sample: int
    repeats: int
    cases_sha256: str  # changes with the history rule's limits too
    tokeniser: str
    gates: dict[str, str]
    guard: dict[str, Any]
    policy: str
    bias_detector: str | None = None
    as_sent: bool = False  # as in `Dataset`
    logged_reference: bool = False  # its replies come from the data set, and it is sent nothing
    skipped: dict[str, int] = {}  # rows, by reason
    left_out: dict[str, str] = {}  # gates that this data cannot show, with the reason
    following: dict[str, int] = {}  # by setting, the sampled turns that have their own way
    rubric: str = ""  # the judge's. Empty in a run of the first release
    scorers: dict[str, str] = {}  # their functions, by name
    usual_levels: tuple[str, ...] = ()  # gates that apply only if the reference reaches them

    @property
    def sides(self) -> tuple[str, str]:
        return self.reference, self.candidate

    @property
    def live_sides(self) -> tuple[str, ...]:
        return self.sides[self.logged_reference :]

    @property
    def endpoints(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (*self.sides, self.judge, self.bias_judge))))

    @property
    def metrics(self) -> list[Metric]:
        return [*OFFLINE.values(), *map(scorer_metric, self.scorers)]

    def gated(self, name: str) -> bool:
        return self.gates.get(name, OFF) != OFF

    def limit_source(self, turn: Turn) -> Literal["log", "user", "default"]:
        """Who chose the turn's token limit. `log` also stands for a logged request with none."""
        manner = self.manners[self.candidate]
        if manner.follows(turn, "max_tokens"):
            return "log"
        return "user" if "max_tokens" in manner.explicit else "default"

    def asking(self, name: str) -> str:
        """How a side is asked, in words."""
        if name not in self.live_sides:
            return "not asked: its replies are from the log"
        manner, told = self.manners[name], []
        sent = {"temperature": manner.temperature, "seed": manner.seed}
        for key, value in (sent | {"max_tokens": self.max_tokens}).items():
            own = 0 if value is None else self.following.get(key, 0)
            if own == min(self.sample, self.rows):
                told.append(f"{key} as in each row")
            else:
                rest = f" (as in the row for {own:,} turns)" if own else ""
                told.append(f"{key} {'not sent' if value is None else value}{rest}")
        return ", ".join(told)

    def reading_notes(self, cases: "list[Case]") -> Iterator[str]:
        """Where the sample is not what the file holds."""
        if self.skipped:
            yield skipped_rows(self.dataset, self.skipped)
        turns = [case.turn for case in cases]
        if lost := sorted({name for each in turns if each.logged for name in each.logged.lost}):
            yield f"Logged fields that are not sent: {', '.join(map(repr, lost[:20]))}."
        for name in self.live_sides:
            manner = self.manners[name]
            own = {key for each in turns for key in each.parameters if manner.follows(each, key)}
            if refused := sorted(own.intersection(manner.unsupported)):
                yield f"{name} is not sent the rows' {', '.join(refused)}, which it lacks."
            limits = (each.parameters.get("max_tokens", 0) for each in turns)
            if manner.max_output and "max_tokens" in own and max(limits) > manner.max_output:
                yield f"The rows' token limits are lowered to {name}'s {manner.max_output:,}."
        if self.logged_reference:
            yield f"{self.reference} is sent nothing: its replies are those in {self.dataset}."
            if explicit := ", ".join(self.manners[self.candidate].explicit):
                yield f"Your {explicit} can apply to the candidate only."


class Case(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A sampled turn, with its history as both sides get it."""

    turn: Turn
    truncated: bool = False
    banned: bool = False  # it asks for something on the ban list
    blocked: bool = False  # and so the guard answers it, not the models
    repeated: bool = False

    def question(self, tokeniser: str) -> Question:
        return Question(
            messages=self.turn.messages,
            tools=self.turn.tools,
            response_format=self.turn.response_format,
            expected=self.turn.expected,
            tokeniser=tokeniser,
            is_banned=self.banned,
            is_repeated=self.repeated,
        )

"""What a watch has seen. The file is all of its state, so a restart loses nothing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from modelvouch.audit.results import Effect, Untested, Verdict
from modelvouch.config.versioned import read_versioned
from modelvouch.credentials import make_private_folder, write_private
from modelvouch.errors import InputError, RunError

FORMAT = 1
State: TypeAlias = Literal["steady", "changed", "unsure"]
_MOST_ROUNDS = 5000


class WatchPoint(msgspec.Struct, frozen=True, kw_only=True):
    """One candidate in one audit."""

    verdict: Verdict
    reason: str
    findings: list[str]
    method: str | None = None
    effect: Effect | None = None
    tolerance: float | None = None
    level: str | None = None
    tested: list[str] = []
    not_tested: list[Untested] = []


class Round(msgspec.Struct, frozen=True, kw_only=True):
    """One audit. A confirming one repeats the fails of the one before."""

    at: datetime
    run: str
    confirming: bool
    requests: dict[str, int]
    cost: float
    points: dict[str, WatchPoint]
    notes: list[str] = []  # that answers were simulated or replayed
    is_live: bool = False  # It scored the gateway's traffic, and its points are named for that.


class Alert(msgspec.Struct, kw_only=True):
    at: datetime
    run: str
    endpoint: str
    state: State
    findings: list[str]
    reason: str
    notes: list[str] = []
    delivered: bool = False


class History(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    rounds: list[Round] = []
    alerts: list[Alert] = []
    read_to: dict[str, datetime] = {}  # by endpoint, the time of the last live reply that was taken

    def of_kind(self, *, is_live: bool) -> list[Round]:
        return [each for each in self.rounds if each.is_live == is_live]

    def announced(self, name: str) -> State:
        """The state in its latest alert. A first pass is no news, so all start from `steady`."""
        return next(
            (each.state for each in reversed(self.alerts) if each.endpoint == name), "steady"
        )

    def state(self, name: str) -> State:
        """As announced, except that no one is steady without a pass."""
        state = self.announced(name)
        passed = any(point.verdict is Verdict.PASS for _, point in self.points(name))
        return "unsure" if state == "steady" and not passed else state

    def about(self, watched: Iterable[str]) -> "History":
        """Without the endpoints that are no longer watched."""
        names = {name for each in watched for name in (each, live_name(each))}
        rounds = [
            replace(each, points={n: point for n, point in each.points.items() if n in names})
            for each in self.rounds
        ]
        return History(rounds=rounds, alerts=[e for e in self.alerts if e.endpoint in names])

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for each in self.rounds for note in each.notes))

    def points(self, name: str) -> list[tuple[Round, WatchPoint]]:
        return [(each, each.points[name]) for each in self.rounds if name in each.points]

    @property
    def names(self) -> list[str]:
        return sorted({name for each in self.rounds for name in each.points})

    def cost_on(self, day: date) -> float:
        return sum(each.cost for each in self.rounds if each.at.date() == day)

    def requests_on(self, day: date, name: str) -> int:
        return sum(each.requests.get(name, 0) for each in self.rounds if each.at.date() == day)


def live_name(endpoint: str) -> str:
    """Its live traffic has a state of its own, which no pass on the audit's prompts can clear."""
    return f"{endpoint} (traffic)"


def read_history(folder: Path) -> History:
    path = folder / "history.json"
    if not path.exists():
        return History()
    try:
        return read_versioned(path, History, what="watch history", newest=FORMAT)
    except (ValueError, RecursionError):
        raise InputError(
            f"{path} is damaged. Restore it, or remove {folder} to start anew."
        ) from None


def save_history(folder: Path, history: History) -> None:
    del history.rounds[:-_MOST_ROUNDS]
    write_private(folder / "history.json", msgspec.json.encode(history).decode())


@contextmanager
def watching_alone(folder: Path) -> Iterator[None]:
    make_private_folder(folder)
    lock = FileLock(folder / "history.lock", timeout=0, mode=0o600)
    try:
        lock.acquire()
    except Timeout:
        raise RunError(
            f"Another watch is using {folder}. Stop it, or set another state_dir."
        ) from None
    try:
        yield
    finally:
        lock.release()

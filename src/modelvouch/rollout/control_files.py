"""The way from a command to the gateways on its machine, which needs no store and no config.

A stop is a file in the state folder. Workers look for it several times a second, obey it at once,
and store it when they can. Each keeps a file of its own there, to say what it has obeyed.
"""

import os
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from modelvouch.config.rollout import DEFAULT
from modelvouch.credentials import make_private_folder, write_private
from modelvouch.errors import RunError
from modelvouch.rollout.states import Event, Phase

# From the mildest, which is the order in which they can follow each other.
_STOPS = {Event.PAUSE: "Paused", Event.ROLLBACK: "Rolled back", Event.KILL: "Killed"}
_FORGOTTEN_SECONDS = 3600
_NAMED = "control/rollouts"
T = TypeVar("T")


class Order(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    id: str
    event: Event
    actor: str
    reason: str

    @classmethod
    def new(cls, event: Event, actor: str, reason: str) -> "Order":
        reason = reason or f"{_STOPS[event]} by an operator."
        return cls(id=os.urandom(8).hex(), event=event, actor=actor, reason=reason)


class Presence(msgspec.Struct, frozen=True, kw_only=True):
    """A worker, and the rollout as it has it."""

    member: str
    store: str
    rollout: int
    phase: Phase
    reference: str
    candidate: str
    obeyed: tuple[str, ...]
    peers: tuple[str, ...]  # the other workers that it last saw in the store
    has_plan: bool = True  # its config has the rollout's section
    unmoved: tuple[str, ...] = ()  # what its config still leads to a stopped candidate by


class ControlFiles:
    def __init__(self, state_dir: Path, name: str = DEFAULT) -> None:
        self.folder = state_dir / "control" if name == DEFAULT else state_dir / _NAMED / name
        self._workers = self.folder / "workers"

    def order(self, order: Order) -> None:
        _write(self._path(order.event), order)

    def orders(self) -> list[Order]:
        return list(filter(None, (_read(self._path(event), Order) for event in _STOPS)))

    def lift(self, ids: Container[str]) -> None:
        for order in self.orders():
            if order.id in ids:
                with suppress(OSError):
                    self._path(order.event).unlink()

    def _path(self, event: Event) -> Path:
        return self.folder / f"{event}.json"

    @contextmanager
    def attending(self, member: str) -> Iterator[None]:
        """A worker holds a lock for as long as it lives, so that one that died is known for it."""
        lock = FileLock(self._workers / f"{member}.lock", mode=0o600, thread_local=False)
        with suppress(OSError):  # Then `announce` fails too, and says why.
            make_private_folder(self._workers)
            lock.acquire()
            for path in self._workers.glob("*.json"):
                if path.stat().st_mtime < time.time() - _FORGOTTEN_SECONDS and not _lives(path):
                    path.unlink()
                    path.with_suffix(".lock").unlink(missing_ok=True)
        try:
            yield
        finally:
            lock.release()

    def announce(self, presence: Presence) -> None:
        _write(self._workers / f"{presence.member}.json", presence)

    def workers(self) -> dict[str, Presence | None]:
        """By name. None for one that has ended."""
        paths = self._workers.glob("*.json")
        return {path.stem: _read(path, Presence) if _lives(path) else None for path in paths}


def attended(state_dir: Path) -> dict[str, list[Presence]]:
    """By name, the rollouts that workers on this machine have or have had, and those that run."""
    names = DEFAULT, *(each.name for each in state_dir.glob(f"{_NAMED}/*"))
    found = {name: ControlFiles(state_dir, name).workers() for name in names}
    return {name: list(filter(None, each.values())) for name, each in found.items() if each}


def _lives(presence: Path) -> bool:
    try:
        with FileLock(presence.with_suffix(".lock"), mode=0o600, timeout=0):
            return False
    except (Timeout, OSError):
        return True


def _write(path: Path, document: msgspec.Struct) -> None:
    """The file is the folder's owner's, since root may give an order to a service."""
    try:
        make_private_folder(path.parent)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None
    write_private(path, msgspec.json.encode(document))
    with suppress(OSError, AttributeError):  # Windows has no `chown`.
        os.chown(path, path.parent.stat().st_uid, -1)


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError):
        return None

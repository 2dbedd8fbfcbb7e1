"""Replies at rest: redacted by the caller, and encrypted here."""

from base64 import urlsafe_b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import msgspec
import sqlalchemy as sa

from modelvouch.config.loading import Config
from modelvouch.credentials import kept_secret
from modelvouch.store.database import Database
from modelvouch.store.recording import QueuedRow
from modelvouch.store.schema import REPLIES

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

_KEY_FILE = "reply-key"
_PAGE = 500
SAMPLES_A_PAGE = 10
_KEY = sa.tuple_(REPLIES.c.member, REPLIES.c.sequence)


class ReplySample(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    created: datetime
    request_id: str
    rollout: int | None = None
    prompt: str  # the last message
    replies: dict[str, str]  # by endpoint
    flags: str = ""
    faults: tuple[str, ...] = ()  # the gates in which the candidate did worse on it


class SealedSample(QueuedRow, kw_only=True, gc=False):
    created: datetime
    request_id: str
    rollout: int | None
    sealed: bytes
    gates: str | None = None


def reply_keys(config: Config) -> tuple[str, ...]:
    """The configured ones, else one that is made on first use and kept in the state folder."""
    config.require("store")
    given = tuple(each.get_secret_value() for each in config.settings.store.replies.keys)
    made = config.state_dir / _KEY_FILE
    return (*given, kept_secret(made)) if made.exists() or not given else given


class Vault:
    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = [urlsafe_b64encode(sha256(each.encode()).digest()) for each in keys]

    @cached_property
    def _cipher(self) -> "MultiFernet":
        from cryptography.fernet import Fernet, MultiFernet  # 6 MB, which many gateways never need

        return MultiFernet(list(map(Fernet, self._keys)))

    def seal(self, sample: ReplySample) -> SealedSample:
        gates = ",".join(dict.fromkeys(each.partition(": ")[0] for each in sample.faults))
        return SealedSample(
            gates=f",{gates}," if gates else None,
            created=sample.created,
            request_id=sample.request_id,
            rollout=sample.rollout,
            sealed=self.encrypt(msgspec.json.encode(sample)),
        )

    def encrypt(self, data: bytes) -> bytes:
        return self._cipher.encrypt(data)

    def open(self, sealed: bytes) -> ReplySample | None:
        data = self.decrypt(sealed)
        return msgspec.json.decode(data, type=ReplySample) if data else None

    def decrypt(self, sealed: bytes) -> bytes | None:
        """None if no key fits."""
        from cryptography.fernet import InvalidToken

        try:
            return self._cipher.decrypt(sealed)
        except InvalidToken:
            return None

    def read(self, database: Database, since: datetime) -> Iterator[ReplySample | None]:
        """In order for each worker."""
        for page in _pages(database, REPLIES.c.created >= since.astimezone(UTC)):
            yield from (self.open(row.sealed) for row in page)

    def latest(
        self, connection: sa.Connection, count: int, *wanted: sa.ColumnElement[bool]
    ) -> list[ReplySample]:
        query = sa.select(REPLIES.c.sealed).where(*wanted)
        found = connection.scalars(query.order_by(REPLIES.c.created.desc()).limit(count))
        return list(filter(None, map(self.open, found)))

    def page(
        self, connection: sa.Connection, rollout: int, until: float, gate: str, number: int
    ) -> list[ReplySample | None]:
        """Newest first. With a gate, only those in which the candidate did worse on it."""
        query = sa.select(REPLIES.c.sealed).where(*_of_rollout(rollout, until))
        if gate:
            query = query.where(REPLIES.c.gates.contains(f",{gate},", autoescape=True))
        query = query.order_by(REPLIES.c.created.desc(), *_KEY.clauses).limit(SAMPLES_A_PAGE)
        return list(map(self.open, connection.scalars(query.offset(number * SAMPLES_A_PAGE))))

    def rotate(self, database: Database) -> tuple[int, int]:
        """Encrypt all under the first key. Returns how many were, and how many no key opens."""
        done = unreadable = 0
        for page in _pages(database, sa.true()):
            with database.transaction() as connection:
                for row in page:
                    if not self.open(row.sealed):
                        unreadable += 1
                        continue
                    sealed = self._cipher.rotate(row.sealed)
                    this = sa.tuple_(row.member, row.sequence) == _KEY
                    connection.execute(sa.update(REPLIES).where(this).values(sealed=sealed))
                    done += 1
        return done, unreadable


def _of_rollout(rollout: int, until: float) -> list[sa.ColumnElement[bool]]:
    return [REPLIES.c.rollout == rollout, REPLIES.c.created <= datetime.fromtimestamp(until, UTC)]


def count_by_gate(connection: sa.Connection, rollout: int, until: float) -> dict[str, int]:
    """The samples in which the candidate did worse on each, and under no name, all of them."""
    query = sa.select(REPLIES.c.gates, sa.func.count()).where(*_of_rollout(rollout, until))
    counts = Counter({"": 0})
    for gates, count in connection.execute(query.group_by(REPLIES.c.gates)):
        counts.update(dict.fromkeys((gates or "").split(","), count))
    return dict(sorted(counts.items()))


def _pages(database: Database, wanted: sa.ColumnElement[bool]) -> Iterator[Sequence[Any]]:
    query = sa.select(REPLIES).where(wanted).order_by(*_KEY.clauses).limit(_PAGE)
    after: sa.ColumnElement[bool] = sa.true()
    while True:
        with database.transaction() as connection:
            page = connection.execute(query.where(after)).all()
        if not page:
            return
        yield page
        after = sa.tuple_(page[-1].member, page[-1].sequence) < _KEY

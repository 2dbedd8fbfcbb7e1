"""Opening the database, bringing it up to date, and using it without blocking the event loop."""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from modelvouch.config.loading import Config
from modelvouch.credentials import Scrubber, make_private_folder, open_private
from modelvouch.errors import InputError, RunError
from modelvouch.extras import missing_extra
from modelvouch.store.schema import VERSION
from modelvouch.wire.documents import mend_surrogates

FILE_NAME = "gateway.db"
_PATIENCE_SECONDS = 5
_MIGRATION_LOCK = 0x6D76  # any number that all gateways agree on
T = TypeVar("T")


class StoreError(RunError):
    """The database did not answer, or refused. Trying again later may work."""


def locate(config: Config) -> sa.URL:
    config.require("store")
    if not (given := config.settings.store.url):
        return sa.URL.create("sqlite", database=str(config.state_dir.absolute() / FILE_NAME))
    try:
        url = sa.make_url(given.get_secret_value().strip())
    except (ArgumentError, ValueError):
        url = sa.URL.create("")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return sa.URL.create("sqlite", database=str(config.folder.absolute() / str(url.database)))
    raise InputError("store.url should be postgresql://user:password@host/name or sqlite:///FILE.")


class Database:
    def __init__(self, url: sa.URL) -> None:
        self._file = Path(url.database or "") if url.drivername == "sqlite" else None
        self.name = url.set(query={}).render_as_string().replace("+psycopg", "")
        self._scrub = Scrubber([url.password or "", str(url.query.get("password", ""))])
        self._engine = _sqlite(url) if self._file else _postgresql(url)
        self.insert = sqlite.insert if self._file else postgresql.insert

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = self._scrub(str(getattr(error, "orig", None) or error)).partition("\n")[0]
            raise StoreError(f"Cannot use the store {self.name}: {cause}") from None

    async def run(self, work: Callable[[sa.Connection], T]) -> T:
        """One transaction, on a thread that a hung database cannot keep the process waiting for."""
        result: Future[T] = Future()

        def run() -> None:
            try:
                with self.transaction() as connection:
                    value = work(connection)
                result.set_result(value)
            except Exception as error:
                result.set_exception(error)

        result.set_running_or_notify_cancel()
        Thread(target=run, name="modelvouch-store", daemon=True).start()
        return await asyncio.wrap_future(result)

    def is_current(self) -> bool:
        """Without Alembic, which is slow to import."""
        if self._file and not self._file.exists():
            return False
        with self.transaction() as connection:
            version = sa.text("SELECT version_num FROM alembic_version")
            begun = sa.inspect(connection).has_table("alembic_version")
            return begun and connection.scalar(version) == VERSION

    def migrate(self) -> None:
        """Safe when several gateways start at once."""
        if self.is_current():
            return
        from alembic import command
        from alembic.config import Config
        from alembic.migration import MigrationContext
        from alembic.script import ScriptDirectory

        settings = Config()
        settings.set_main_option("script_location", "modelvouch.store:migrations")
        known = {each.revision for each in ScriptDirectory.from_config(settings).walk_revisions()}
        with self._alone_with_the_file(), self.transaction() as connection:
            if not self._file:
                connection.execute(sa.text("SET LOCAL statement_timeout = 0"))
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            found = MigrationContext.configure(connection).get_current_revision()
            if found and found not in known:
                raise InputError(
                    f"The store {self.name} has schema version {found}, and this modelvouch "
                    f"knows up to {max(known)}. Upgrade modelvouch."
                )
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")

    def _alone_with_the_file(self) -> AbstractContextManager[object]:
        if not self._file:
            return nullcontext()
        make_private_folder(self._file.parent)
        if not self._file.exists():  # Closing a file drops every lock that this process has on it.
            os.close(open_private(self._file, os.O_CREAT | os.O_RDWR))
        return FileLock(f"{self._file}.lock")


def _engine(url: sa.URL, arguments: dict[str, Any], **options: Any) -> sa.Engine:
    return sa.create_engine(
        url, connect_args=arguments, hide_parameters=True, json_deserializer=_read_json, **options
    )


def _read_json(data: str | bytes) -> Any:
    """Bytes that were not UTF-8 on a command line are stored as halves of surrogate pairs."""
    return json.loads(mend_surrogates(data if isinstance(data, str) else data.decode()))


def _sqlite(url: sa.URL) -> sa.Engine:
    arguments = {"timeout": _PATIENCE_SECONDS, "isolation_level": None}
    engine = _engine(url, arguments)

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A reader that turns writer fails at once if another wrote meanwhile. This waits instead.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    milliseconds = 1000 * _PATIENCE_SECONDS
    defaults = {"connect_timeout": _PATIENCE_SECONDS, "tcp_user_timeout": milliseconds}
    arguments = {name: value for name, value in defaults.items() if name not in url.query}
    # A pooler such as PgBouncer refuses settings at connection, and may give each transaction to
    # another server process, which has none of the last one's prepared statements.
    try:
        engine = _engine(url, arguments | {"prepare_threshold": None}, pool_pre_ping=True)
    except ImportError:
        raise missing_extra("postgresql", needed_for="PostgreSQL") from None

    def begin(connection: sa.Connection) -> None:
        connection.exec_driver_sql(
            f"SET LOCAL statement_timeout = {milliseconds};"
            f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
        )

    if "options" not in url.query:
        sa.event.listen(engine, "begin", begin)
    return engine


@contextmanager
def open_store(config: Config) -> Iterator[Database]:
    """For a command, brought up to date."""
    with closing(Database(locate(config))) as database:
        database.migrate()
        yield database


def migrate(url: sa.URL) -> None:
    with closing(Database(url)) as database:
        database.migrate()

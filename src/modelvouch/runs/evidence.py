"""Evidence files: append-only JSON Lines, one for each run."""

import gzip
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from io import BufferedIOBase, BytesIO, FileIO
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from modelvouch import __version__
from modelvouch.credentials import make_private_folder, open_private
from modelvouch.errors import InputError, RunError, refuse_newer
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.records import FORMAT, Record, Run
from modelvouch.wire.chat import Reply

FILE_NAME = "evidence.jsonl"
RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")
_MAX_HEADER_BYTES = 2**20
_MAX_UNZIPPED_BYTES = 256 * 2**20
_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class _Header(msgspec.Struct):
    record: str
    format: int


class Evidence:
    """A run that is open for writing. Its ledger always matches its file."""

    def __init__(self, path: Path, file: FileIO, ledger: Ledger) -> None:
        self.path = path
        self.ledger = ledger
        self._file = file
        self._broken: RunError | None = None

    def append(self, record: Record, reply: Reply | None = None) -> None:
        self.write(msgspec.json.encode(record) + b"\n")
        self.ledger.add(record, reply)

    def write(self, data: bytes) -> None:
        # After a failed write the file may end in half a line, and nothing can follow that.
        if self._broken:
            raise self._broken
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            remedy = "Nothing was sent: make room, then start again."
            if self.ledger.sittings:
                remedy = "What it holds is safe: make room, then continue with --resume."
            if self.ledger.run.command == "probe":
                remedy = "Make room, then probe again."
            self._broken = RunError(f"Cannot write {self.path}: {error.strerror}. {remedy}")
            raise self._broken from None


@contextmanager
def create_evidence(
    state_dir: Path, command: str, now: datetime, *, keep: bool = True
) -> Iterator[Evidence]:
    name = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    run = Run(format=FORMAT, id=name, command=command, created=now, version=__version__)
    path = state_dir / "runs" / name / FILE_NAME
    ledger, is_new = Ledger(run), not path.parent.exists()
    if not keep:
        with FileIO(os.devnull, "ab") as nowhere:
            yield Evidence(Path(os.devnull), nowhere, ledger)
        return
    try:
        with _open_alone(path) as file:
            evidence = Evidence(path, file, ledger)
            evidence.write(msgspec.json.encode(run) + b"\n")
            yield evidence
    finally:
        # A run that never started cannot be read, and as the latest it would hide the one before.
        if is_new and not ledger.sittings:
            shutil.rmtree(path.parent, ignore_errors=True)


@contextmanager
def reopen_evidence(path: Path) -> Iterator[Evidence]:
    read_header(path)  # Any other file is left as it is.
    if _is_zipped(path):
        raise InputError(f"{path} is compressed, so it cannot be added to. Unzip it first.")
    with _open_alone(path) as file:
        ledger, whole_bytes, ends_a_line = _read(path)
        file.truncate(whole_bytes)
        evidence = Evidence(path, file, ledger)
        evidence.write(b"" if ends_a_line else b"\n")
        yield evidence


@contextmanager
def _open_alone(path: Path) -> Iterator[FileIO]:
    with ExitStack() as stack:
        try:
            make_private_folder(path.parent)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600))
            file = stack.enter_context(FileIO(path, "ab", opener=open_private))
            path.chmod(0o600)  # A copy may have lost its permissions.
        except Timeout:
            raise RunError(
                f"Run {path.parent.name} is being collected by another process. Let it finish."
            ) from None
        except OSError as error:
            raise RunError(
                f"Cannot write evidence to {path.parent}: {error.strerror}. "
                "Set state_dir to a folder that you can write to, and that has room."
            ) from None
        yield file


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _reading(path: Path, unzipped_bytes: int = _MAX_UNZIPPED_BYTES + 1) -> Iterator[BufferedIOBase]:
    """Of a gzip file, only the first `unzipped_bytes` are given."""
    try:
        if not _is_zipped(path):
            with path.open("rb") as file:
                yield file
            return
        with gzip.open(path) as zipped:
            data = zipped.read(unzipped_bytes)
        if len(data) > _MAX_UNZIPPED_BYTES:
            raise InputError(f"{path} is over the limit of 256 MiB once unzipped. Unzip it first.")
        yield BytesIO(data)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is not a whole gzip file. Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_evidence(path: Path, note: Callable[[Record], None] | None = None) -> Ledger:
    """`note` is shown each record that the ledger has taken in."""
    return _read(path, note)[0]


def _read(path: Path, note: Callable[[Record], None] | None = None) -> tuple[Ledger, int, bool]:
    """The ledger, the length of the whole records behind it, and whether a line end follows."""
    ledger = Ledger(read_header(path))
    with _reading(path) as file:
        whole_bytes, ends_a_line = len(file.readline()), True
        for number, line in enumerate(file, start=2):
            try:
                if line.strip():
                    ledger.add(record := _DECODER.decode(line))
                    if note:
                        note(record)
            except (ValueError, LookupError, RecursionError):
                if line.endswith(b"\n"):
                    raise InputError(
                        f"Line {number} of {path} is damaged or out of place. Restore a copy, or "
                        "keep only the lines before that one and continue with --resume."
                    ) from None
                ledger.warnings.append(
                    f"The evidence file is truncated: line {number} is incomplete. The "
                    f"{number - 1} lines before it were used; --resume asks for what is missing."
                )
                break
            whole_bytes, ends_a_line = whole_bytes + len(line), line.endswith(b"\n")
    if not ledger.sittings:
        raise InputError(f"{path} is truncated before its first request. Start a new run.")
    return ledger, whole_bytes, ends_a_line


def read_header(path: Path) -> Run:
    try:
        with _reading(path, _MAX_HEADER_BYTES) as file:
            line = file.readline(_MAX_HEADER_BYTES).decode("utf-8-sig")
        refuse_newer(path, "evidence", msgspec.json.decode(line, type=_Header).format, FORMAT)
        return msgspec.json.decode(line, type=Run)
    except (ValueError, RecursionError):
        raise InputError(
            f"{path} is not an evidence file, or is truncated in its first line. "
            f"Name a run's {FILE_NAME}, or start a new run."
        ) from None


def find_evidence(
    state_dir: Path, command: str, run: str | None = None, *, also: tuple[str, ...] = ()
) -> Path:
    """The file of a run given by path, id or start of an id.

    Default: the latest that was made by the command, or by one in `also`.
    """
    if run and Path(run, "runs").is_dir():
        return find_evidence(Path(run), command, also=also)
    if run and Path(run).exists():
        return Path(run) / FILE_NAME if Path(run).is_dir() else Path(run)
    files = sorted((state_dir / "runs").glob(f"*/{FILE_NAME}"), reverse=True)
    if run:
        matches = [path for path in files if path.parent.name.startswith(run)]
        if len(matches) == 1:
            return matches[0]
        recent = ", ".join(path.parent.name for path in (matches or files)[:5]) or "none"
        raise InputError(
            f"{'Several runs' if matches else 'No runs'} in {state_dir} match {run!r}. "
            f"Give a run's whole id or its path. Latest: {recent}."
        )
    latest: tuple[Run, Path] | None = None
    for path in (each for each in files if RUN_ID.fullmatch(each.parent.name)):
        # Ids sort by the second in which they were made; within it, only the header can tell.
        if latest and path.parent.name[:-4] != latest[1].parent.name[:-4]:
            break
        header = read_header(path)
        wanted = header.command in (command, *also)
        if wanted and not (latest and latest[0].created > header.created):
            latest = header, path
    if latest is None:
        raise InputError(f"There is no run in {state_dir}. Start one with `modelvouch {command}`.")
    return latest[1]

"""Evidence files: append-only JSON Lines, one for each run."""

import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from io import FileIO
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from modelvouch import __version__
from modelvouch.credentials import make_private_folder, open_private
from modelvouch.errors import InputError, RunError
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.records import FORMAT, Record, Run
from modelvouch.wire.chat import Reply

FILE_NAME = "evidence.jsonl"
RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")
_MAX_HEADER_BYTES = 2**20
_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class _Versioned(msgspec.Struct):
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
            self._broken = RunError(
                f"Cannot write {self.path}: {error.strerror}. What it holds is safe: "
                "make room, then continue with --resume."
            )
            raise self._broken from None


@contextmanager
def create_evidence(state_dir: Path, command: str, now: datetime) -> Iterator[Evidence]:
    name = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    run = Run(format=FORMAT, id=name, command=command, created=now, version=__version__)
    path = state_dir / "runs" / name / FILE_NAME
    with _open_alone(path) as file:
        evidence = Evidence(path, file, Ledger(run))
        evidence.write(msgspec.json.encode(run) + b"\n")
        yield evidence


@contextmanager
def reopen_evidence(path: Path) -> Iterator[Evidence]:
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
                "Set state_dir to a folder that you can write to."
            ) from None
        yield file


def read_evidence(path: Path) -> Ledger:
    return _read(path)[0]


def read_records(path: Path) -> Iterator[Record]:
    """The whole records, unchecked: only `read_evidence` notices damage."""
    with path.open("rb") as file:
        for line in file:
            with suppress(ValueError, RecursionError):
                yield _DECODER.decode(line)


def _read(path: Path) -> tuple[Ledger, int, bool]:
    """The ledger, the length of the whole records behind it, and whether a line end follows."""
    ledger = Ledger(read_header(path))
    with path.open("rb") as file:
        whole_bytes, ends_a_line = len(file.readline()), True
        for number, line in enumerate(file, start=2):
            try:
                if line.strip():
                    ledger.add(_DECODER.decode(line))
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
    if not hasattr(ledger, "start"):
        raise InputError(f"{path} is truncated before its first request. Start a new run.")
    return ledger, whole_bytes, ends_a_line


def read_header(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            line = file.readline(_MAX_HEADER_BYTES).decode("utf-8-sig")
        found = msgspec.json.decode(line, type=_Versioned).format
        if found > FORMAT:
            raise InputError(
                f"{path} has evidence format {found}, and this modelvouch reads up to {FORMAT}. "
                "Upgrade modelvouch."
            )
        return msgspec.json.decode(line, type=Run)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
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

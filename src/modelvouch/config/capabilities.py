"""What `probe` found an endpoint to support, and the file that holds it."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeAlias
from urllib.parse import quote

import msgspec

from modelvouch.config.documents import read_text
from modelvouch.config.settings import Endpoint
from modelvouch.config.versioned import decode_versioned
from modelvouch.errors import InputError

FORMAT = 1
Support: TypeAlias = Literal["honoured", "ignored", "refused", "unknown"]
# At a limit it refuses, or cuts silently, or the probe looked no further.
Beyond: TypeAlias = Literal["refused", "truncated", "untested"]


class Manner(msgspec.Struct, frozen=True, kw_only=True):
    """How an endpoint has to be asked."""

    greedy: bool = True  # it takes temperature 0
    thinks: bool = False  # and cannot be stopped
    logprobs: bool = False  # usable ones, of a greedy answer


class Capabilities(msgspec.Struct, frozen=True, kw_only=True):
    """None stands for what was not measured. `notes` says why, and qualifies what was."""

    format: int = FORMAT
    name: str
    base_url: str
    model: str
    protocol: str
    probed: datetime
    source: str | None = None  # "simulated" or "replayed", if the host said so
    error: str | None = None  # why the probe ended early
    manner: Manner | None = None
    max_context: int | None = None  # the usable length
    beyond_context: Beyond = "untested"
    max_output: int | None = None
    beyond_output: Beyond = "untested"
    parameters: dict[str, Support] = {}
    details: dict[str, Any] = {}
    notes: list[str] = []
    requests: int = 0
    cost: float | None = None
    currency: str | None = None


def capabilities_path(folder: Path, name: str) -> Path:
    file = "".join(each if each.isalnum() else quote(each, safe="") for each in name)
    return folder / "capabilities" / f"{file}.json"


def load_capabilities(folder: Path, name: str, endpoint: Endpoint) -> Capabilities | None:
    """None if there is no file, or if it is about another URL or model."""
    path = capabilities_path(folder, name)
    if not path.exists():
        return None
    text = read_text(path, what="capabilities file")
    try:
        saved = decode_versioned(text, Capabilities, path=path, what="capabilities", newest=FORMAT)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is no capabilities file: {error}. Delete it, or run `modelvouch probe` again."
        ) from None
    same = (saved.base_url, saved.model) == (endpoint.public_url, endpoint.model)
    return saved if same and saved.protocol == endpoint.protocol else None

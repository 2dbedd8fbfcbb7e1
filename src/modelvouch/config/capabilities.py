"""What `probe` found an endpoint to support, and the file that holds it."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeAlias
from urllib.parse import quote

import msgspec

from modelvouch.config.files import keyword, read_json
from modelvouch.config.loading import Config
from modelvouch.config.settings import Endpoint
from modelvouch.errors import InputError, refuse_newer, suggest
from modelvouch.wire.protocols.registry import PROTOCOLS

FORMAT = 1
_REMEDY = "Correct it, or run `modelvouch probe` again."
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
    saved = _read(path)
    same = (saved.model, saved.protocol) == (endpoint.model, endpoint.protocol)
    urls = {_chat_url(each, endpoint) for each in (saved.base_url, endpoint.public_url)}
    return saved if same and len(urls) == 1 else None


def known_to_score(config: Config, name: str) -> bool:
    """Local weights do, and a server that `probe` has seen to."""
    if name in config.weights:
        return True
    endpoint = config.settings.endpoints.get(name)
    found = endpoint and load_capabilities(config.folder, name, endpoint)
    way = found.details.get("scoring") if found else None
    return way == "prompt_logprobs" or bool(way == "echo" and endpoint and endpoint.tokenizer)


def _read(path: Path) -> Capabilities:
    """People correct these files by hand, so a mistyped key must not pass for an absent one."""
    document = _lowered(read_json(path, what="capabilities file", remedy=_REMEDY))
    refuse_newer(path, "capabilities", document.get("format"), FORMAT)
    for key in ("protocol", "beyond_context", "beyond_output", "manner", "parameters"):
        if key in document:
            document[key] = _lowered(document[key])
    if isinstance(parameters := document.get("parameters"), dict):
        document["parameters"] = {name: _lowered(each) for name, each in parameters.items()}
    for part, kind in ((document, Capabilities), (document.get("manner"), Manner)):
        for key in part if isinstance(part, dict) else ():
            if key not in (known := kind.__struct_fields__):
                raise InputError(f"{path} has an unknown key {key!r}. {suggest(key, known)}")
    try:
        return msgspec.convert(document, Capabilities, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is no capabilities file: {error}. {_REMEDY}") from None


def _lowered(node: Any) -> Any:
    if isinstance(node, dict):
        return {keyword(key): value for key, value in node.items()}
    return keyword(node) if isinstance(node, str) else node


def _chat_url(base_url: str, endpoint: Endpoint) -> tuple[str, str]:
    root, _, query = base_url.partition("?")
    return root if endpoint.exact_url else PROTOCOLS[endpoint.protocol].chat_path(root), query

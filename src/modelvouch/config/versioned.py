"""JSON files that state their format."""

from pathlib import Path
from typing import TypeVar

import msgspec

from modelvouch.credentials import make_private_folder, write_private
from modelvouch.errors import InputError

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: int


def decode_versioned(text: str, kind: type[T], *, path: Path, what: str, newest: int) -> T:
    """A newer format is refused by name. Other damage raises as in `msgspec.json.decode`."""
    if (found := msgspec.json.decode(text, type=_Versioned).format) > newest:
        raise InputError(f"{path} has {what} format {found}. Upgrade modelvouch.")
    return msgspec.json.decode(text, type=kind)


def save(path: Path, value: object) -> None:
    """Indented, and for the owner alone."""
    make_private_folder(path.parent)
    write_private(path, f"{msgspec.json.format(msgspec.json.encode(value)).decode()}\n")

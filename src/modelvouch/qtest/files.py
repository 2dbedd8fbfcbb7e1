"""Writing QTest's files: for the owner alone, whole or not at all, and without keys."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from modelvouch.credentials import MASK, write_private
from modelvouch.endpoints.masking import text_scrubber
from modelvouch.errors import InputError

FORMAT = 1
_MAX_SLUG = 40


def to_json(document: object, secrets: Iterable[str] = ()) -> str:
    """A number that is not finite becomes null."""
    text = msgspec.json.format(msgspec.json.encode(document)).decode()
    return f"{text_scrubber(secrets)(text)}\n"


def write(path: Path, text: str) -> None:
    check_writable(path)
    write_private(path, text)


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)


def public_url(url: str) -> str:
    return re.sub(r"(?<=//)[^/@]*(?=@)|(?<==)[^&]+", MASK, url)


def slug(text: str) -> str:
    return re.sub(r"[^0-9A-Za-z\u4e00-\u9fff]+", "-", text).strip("-")[:_MAX_SLUG] or "untitled"


def distinct_slugs(texts: Iterable[str]) -> list[str]:
    """Clashes get -2, -3 and so on."""
    slugs: list[str] = []
    for base in map(slug, texts):
        name, number = base, 1
        while name.lower() in map(str.lower, slugs):
            number += 1
            name = f"{base}-{number}"
        slugs.append(name)
    return slugs

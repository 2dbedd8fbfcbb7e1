"""Holding JSON to a depth and a number of values."""

from array import array
from collections.abc import Callable
from gc import get_referents
from itertools import accumulate
from typing import TypeVar

MAX_DEPTH = 128
# Room for about 50,000 tokens with 20 alternatives each.
MAX_VALUES = 8_000_000

_SLICE = 2**16
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
T = TypeVar("T")


class OutOfBounds(Exception):
    """Its text is the name of the limit."""


def parse_within(
    data: bytes, decode: Callable[[bytes], T], *, max_depth: int, max_values: int
) -> T:
    """Text that could hold too many values is measured first, since a parser would pay for them.

    Otherwise the depth is read from the parsed document, which is forty times as quick.
    """
    is_large = len(data) > max_values and sum(map(data.count, b",[{")) >= max_values
    if is_large and (limit := excess(data, max_depth=max_depth, max_values=max_values)):
        raise OutOfBounds(limit)
    try:
        document = decode(data)
    except RecursionError:
        raise OutOfBounds("json_depth") from None
    level: list[object] = [document]
    for _ in range(max_depth):
        if not (level := get_referents(*level)):
            return document
    if any(isinstance(each, dict | list) for each in level):
        raise OutOfBounds("json_depth")
    return document


def excess(data: bytes, *, max_depth: int, max_values: int) -> str | None:
    """Which limit the document is past, if any. Linear, with memory of a few times its size."""
    if len(data) <= max_values and data.count(b"[") + data.count(b"{") <= max_depth:
        return None
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    depth = values = inside = 0
    for start in range(0, len(marks), _SLICE):
        parts = marks[start : start + _SLICE].split(b'"')
        structure = b"".join(parts[inside::2])
        inside = (inside + len(parts) - 1) % 2
        depths = list(accumulate(array("b", structure.translate(_STEPS, b",")), initial=depth))
        if max(depths) > max_depth:
            return "json_depth"
        depth = depths[-1]
        # Every value but the first follows one of these. A run of strings is no JSON at all.
        values += max(len(structure) - len(depths) // 2, len(parts) // 4)
        if values > max_values:
            return "json_values"
    return None


def check_bounds(data: bytes) -> None:
    """For JSON that a host or a model wrote. Raises `ValueError`, naming the limit."""
    match excess(data, max_depth=MAX_DEPTH, max_values=MAX_VALUES):
        case "json_depth":
            raise ValueError(f"over the limit of {MAX_DEPTH} levels of nesting")
        case "json_values":
            raise ValueError(f"over the limit of {MAX_VALUES:,} JSON values")

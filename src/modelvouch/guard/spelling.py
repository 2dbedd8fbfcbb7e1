"""The many ways to write one value, reduced to one."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable

# One character for one, so offsets survive. Chinese commas and colons stay, as they end a value.
_PLAIN = {
    **{ord(c) + 0xFEE0: c for c in map(chr, range(0x21, 0x7F)) if c.isalnum() or c in "@.-+_#"},
    **dict.fromkeys(range(0x2010, 0x2016), "-"),
    **dict.fromkeys(map(ord, "\xa0\u2007\u2009\u200b\u202f\u3000"), " "),
    0x2212: "-",
}
_UNUSUAL = re.compile(f"[{''.join(map(chr, _PLAIN))}]")
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[nrt\\])")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}
_NUMBER = re.compile(r"[+0-9.()]+")
_CHINA = re.compile(r"(?:\+|00)860?|86(?=1[0-9]{10}$)")


def narrow(text: str) -> str:
    """The text with plain letters, digits, dashes and spaces, at the same offsets."""
    return text.translate(_PLAIN) if _UNUSUAL.search(text) else text


def unescape(text: str) -> tuple[str, Callable[[int], int]]:
    """The text with JSON's escapes read, and a map from its offsets to the original's."""
    places: list[int] = []
    removed = [0]

    def read(match: re.Match[str]) -> str:
        escape = match[0]
        places.append(match.start() - removed[-1])
        removed.append(removed[-1] + len(escape) - 1)
        return _ESCAPED.get(escape[1]) or chr(int(escape[2:], 16))

    return _ESCAPE.sub(read, text), lambda offset: offset + removed[bisect_left(places, offset)]


def canonical(value: str) -> str:
    """Equal for two spellings of one value."""
    if "\\" in value:
        value = unescape(value)[0]
    value = "".join(narrow(unicodedata.normalize("NFKC", value)).casefold().split())
    if "@" in value:
        return value  # a-b@ and ab@ are different people
    value = re.sub("[-,]", "", value)
    if not _NUMBER.fullmatch(value):
        return value.replace(".", "")
    number = re.sub(r"(?<=[0-9])\(0\)|[.()]", "", value)
    if china := _CHINA.match(number):
        number = number[china.end() :]
        if not re.fullmatch("1[3-9].{9}|[48]00.{7}", number):
            return "0" + number
    number = number.lstrip("+")
    # North America's 1 is added, because removing it would cut Chinese mobiles short.
    return "1" + number if len(number) == 10 and number[0] > "1" else number

"""Reducing an answer to words, so that two can be compared."""

import re
import unicodedata

WORDS = 4
# Chinese has no spaces, and most of its words have two characters.
_WORD = re.compile(r"[\u3400-\u9fff]{1,2}|[^\W_\u3400-\u9fff]+")
# Some chat templates open the thought themselves, so that only its end is in the reply.
_THOUGHT = re.compile(r"\A(?:.*?</think>|\s*<think>.*)", re.DOTALL)


def words_of(text: str) -> list[str]:
    """Case, punctuation and any thinking are dropped: hosts format those differently."""
    return _WORD.findall(unicodedata.normalize("NFKC", _THOUGHT.sub("", text)).casefold())


def openings(text: str) -> tuple[str, ...]:
    """The first word, the first two and the first four, so that equal answers can be counted."""
    words = words_of(text)
    return tuple(" ".join(words[:count]) for count in (1, 2, WORDS))

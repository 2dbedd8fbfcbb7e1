"""The toy model's tokens.

Among the tokens that can come next, none is a prefix of another. A text therefore has only one
tokenisation, and its probability is the product of its tokens' probabilities.
"""

from modelvouch.simulator.exchange import Messages

_WORDS = (
    "the and of to in is that for with as was on by from this have not are but which each "
    "river stone light water house garden window market winter morning paper bridge music "
    "number letter system people question village engine small quiet bright early simple green "
    "heavy clear runs holds makes finds keeps turns gives reads always under between because "
)
_CHARACTERS = "的一是在不了有和人这中大为上个我以要他时来用们生到作地于出就分对成会可山水天"
_MARKS = "0123456789.,;:?!\n，。"

# The first two bytes of rare characters, which real tokenisers also split. Any tail completes one.
HEADS = frozenset(character.encode()[:2] for character in "龍鬱麟")


def opening_tokens() -> list[bytes]:
    """Tokens that can start an answer."""
    return [text.encode() for text in (*_WORDS.title().split(), *_CHARACTERS, *"0123456789")]


def body_tokens() -> list[bytes]:
    """Tokens that can follow a whole character, end-of-text aside."""
    words = (f" {word}" for word in _WORDS.split())
    return [text.encode() for text in (*words, *_CHARACTERS, *_MARKS)] + sorted(HEADS)


def tail_tokens() -> list[bytes]:
    """Tokens that finish a split character."""
    return [bytes([byte]) for byte in range(0x80, 0xC0)]


def count_prompt_tokens(messages: Messages) -> int:
    """Four bytes a token, plus a chat template's markers."""
    return 3 + sum(4 + (len(message["content"].encode()) + 3) // 4 for message in messages)

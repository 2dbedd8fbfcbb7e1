"""What a reported token adds to an answer."""

import re

from modelvouch.wire.chat import Token

_END_OF_TEXT = re.compile(r"<[|｜][^<>]*[|｜]>|</s>|<eos>|<end_of_turn>|\[EOS\]")


def bytes_of(token: Token) -> bytes:
    """End-of-text has no bytes, however a host spells it."""
    return b"" if _END_OF_TEXT.fullmatch(token.text) else token.data

"""A model for simulated hosts that answers anything with comma-separated digits."""

from functools import cache
from zlib import crc32

import numpy as np

DIGITS = tuple(b"%d" % n for n in range(10))
COMMA = (b",", *(bytes([letter]) for letter in b"abcdefghi"))
# The tokens that can come first, after a comma, and after a digit.
TOKENIZERS = {
    "apart": (DIGITS, DIGITS, COMMA),
    "joined": (DIGITS, DIGITS, tuple(b"," + digit for digit in DIGITS)),
    "pairs": (DIGITS, tuple(b"%d" % n for n in range(10, 99, 9)), COMMA),
}
_CERTAIN = np.array([20.0] + [0.0] * 9)
_ROWS = 512


@cache
def _normals():
    return np.random.default_rng(0).standard_normal((_ROWS, 10))


class DigitModel:
    def __init__(self, tokenizer="apart"):
        self.slates = TOKENIZERS[tokenizer]

    def start(self, messages):
        return _Context(self.slates, crc32(ascii(messages).encode()))


class _Context:
    def __init__(self, slates, prompt_key):
        self.prompt_key, self.text, self._slates = prompt_key, b"", slates

    def extend(self, data):
        self.text += data

    def slate(self):
        return self._slates[0 if not self.text else 1 if self.text.endswith(b",") else 2]

    def logits(self):
        return _CERTAIN if self.slate() is COMMA else 1.2 * self.fixed_noise(7)

    def fixed_noise(self, stream):
        return _normals()[(crc32(self.text, self.prompt_key) + stream) % _ROWS]

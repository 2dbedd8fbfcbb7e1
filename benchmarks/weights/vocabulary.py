"""The true bytes of each token, which decoding loses when a token holds part of a character."""

from transformers import PreTrainedTokenizerBase
from transformers.convert_slow_tokenizer import bytes_to_unicode


class Vocabulary:
    """Spells the tokens of a byte-level BPE tokenizer; end-of-text has no bytes."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self._byte_of = {symbol: byte for byte, symbol in bytes_to_unicode().items()}
        self.end_of_text: int = tokenizer.eos_token_id

    def bytes_of(self, token: int) -> bytes:
        if token == self.end_of_text:
            return b""
        symbols = self._tokenizer.convert_ids_to_tokens(token)
        return bytes(self._byte_of[symbol] for symbol in symbols)

    def text_of(self, tokens: list[int]) -> str:
        return b"".join(map(self.bytes_of, tokens)).decode(errors="replace")

    def label_of(self, token: int) -> str:
        return self.text_of([token]) or self._tokenizer.eos_token

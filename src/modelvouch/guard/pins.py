"""Keeping a placeholder's meaning from one turn of a conversation to the next.

Signed thinking must go back to its host as it was, placeholders included, while the rest of the
history is redacted afresh. So each signature reaches the client with a note of salted digests of
the values behind the placeholders. The client sends it back, and it is taken off here.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import blake2b
from secrets import token_bytes
from typing import Annotated, Any, TypeAlias

import msgspec

from modelvouch.wire.chat import Body, Message
from modelvouch.wire.texts import signatures_in

_MARK = "~mv1."
_NOTE = re.compile(r"~mv1\.([A-Za-z0-9_=-]*+)~")
_MOST_SALTS = 8  # A conversation has one. Each more costs a digest for every value.
_BYTES = 8
# Where a value stands in a signed text, and the placeholder that the host wrote there.
Edit: TypeAlias = tuple[int, int, str]


class _PinNote(msgspec.Struct, array_like=True):
    salt: Annotated[bytes, msgspec.Meta(min_length=_BYTES, max_length=_BYTES)]
    digests: dict[str, bytes]  # by placeholder, and empty for one whose value was not known
    edits: dict[str, list[Edit]]  # by the key of the text beside the signature


def may_hold_notes(request: bytes) -> bool:
    """One byte is found twenty times as fast as five, and most requests lack it."""
    return (start := request.find(b"~")) >= 0 and request.find(_MARK.encode(), start) >= 0


def _digest(salt: bytes, value: str) -> bytes:
    return blake2b(value.encode(errors="replace"), digest_size=_BYTES, salt=salt).digest()


class Pins:
    """What the notes in one request say."""

    def __init__(self) -> None:
        self.placeholders: set[str] = set()  # none of which may go to another value
        self.recovered: dict[str, str] = {}  # values that stood in signed texts, by placeholder
        self._claims: defaultdict[str, set[tuple[bytes, bytes]]] = defaultdict(set)
        self._claimants: defaultdict[tuple[bytes, bytes], list[str]] = defaultdict(list)
        self._salts: list[bytes] = []
        self._altered: set[int] = set()

    def take_from(self, messages: list[Message]) -> None:
        """Removes the notes, and leaves each signed block as its host wrote it."""
        replies = [each for each in messages if each["role"] == "assistant"]
        if not (replies and may_hold_notes(msgspec.json.encode(replies))):
            return
        for message in replies:
            for _, holder, key in signatures_in(message):
                for note in _notes_in(holder[key]):
                    self._add(note)
                    if isinstance(holder, dict):
                        self._undo(holder, note)
                holder[key] = _NOTE.sub("", holder[key])

    def is_intact(self, block: Body) -> bool:
        """Not if a client has changed a text so that the values in it could not be taken out."""
        return id(block) not in self._altered

    def placeholders_of(self, value: str) -> list[str]:
        """One that two notes give to different values stands for neither."""
        proofs = {(salt, _digest(salt, value)) for salt in self._salts}
        names = {name for proof in proofs for name in self._claimants.get(proof, ())}
        return sorted(name for name in names if self._claims[name] <= proofs)

    def digests(self, values: Mapping[str, str], taken: Iterable[str]) -> dict[str, bytes]:
        """For this reply's notes. Its thinking may be hidden, so they cover every placeholder."""
        self._salts = self._salts or [token_bytes(_BYTES)]
        salt, digests = self._salts[-1], dict.fromkeys(sorted(taken), b"")
        for name, ((its_salt, digest), *others) in self._claims.items():
            digests[name] = digest if its_salt == salt and not others else b""
        return digests | {name: _digest(salt, value) for name, value in values.items()}

    def note(self, digests: dict[str, bytes], edits: dict[str, list[Edit]]) -> str:
        packed = msgspec.msgpack.encode(_PinNote(self._salts[-1], digests, edits))
        return f"{_MARK}{urlsafe_b64encode(packed).decode()}~"

    def _add(self, note: _PinNote) -> None:
        if note.salt not in self._salts:
            self._salts = [*self._salts, note.salt][-_MOST_SALTS:]
        self.placeholders.update(note.digests)
        for name, digest in note.digests.items():
            if digest and (claim := (note.salt, digest)) not in self._claims[name]:
                self._claims[name].add(claim)
                self._claimants[claim].append(name)

    def _undo(self, block: dict[str, Any], note: _PinNote) -> None:
        for key, edits in note.edits.items():
            if not isinstance(text := block.get(key), str):
                continue
            pieces, at = [], 0
            for start, end, name in edits:
                if not at <= start < end or (
                    _digest(note.salt, text[start:end]) != note.digests.get(name)
                ):
                    self._altered.add(id(block))
                    break
                self.recovered[name] = text[start:end]
                pieces += [text[at:start], name]
                at = end
            block[key] = "".join(pieces) + text[at:]


def _notes_in(signature: str) -> Iterator[_PinNote]:
    """A signature that was streamed in pieces has one for each."""
    for packed in _NOTE.findall(signature):
        with suppress(ValueError, RecursionError):
            yield msgspec.msgpack.decode(urlsafe_b64decode(packed), type=_PinNote)

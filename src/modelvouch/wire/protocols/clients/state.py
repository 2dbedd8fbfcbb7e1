"""What a request relies on that only one provider holds, and the marks that say which.

The gateway remembers no conversation. An id or a signature that comes from another endpoint than
the usual one gets a mark at its end, which is taken off when the client sends it back.
"""

import re
from dataclasses import dataclass
from hashlib import blake2b

OWN = "_mv00000000"  # on what the gateway made up in translating, which no endpoint holds
_MARKED = re.compile(r"_mv[0-9a-f]{8}")


@dataclass(slots=True)
class HeldState:
    holder: str | None = None  # the mark of the latest state, which may be empty. None for no state
    needs: str = ""  # a field with state that cannot be left out, as thinking can
    is_hosted: bool = False  # it uses the provider's own tools, files or stored prompts
    is_stored: bool = False  # a later request may name its reply
    attachments: int = 0  # no state, but counted on the same pass


def mark_of(endpoint: str) -> str:
    return f"_mv{blake2b(endpoint.encode(errors='replace'), digest_size=4).hexdigest()}"


def split_mark(value: str) -> tuple[str, str]:
    """The value as its endpoint wrote it, and its mark, if any."""
    end = value[-len(OWN) :]
    return (value[: -len(OWN)], end) if _MARKED.fullmatch(end) else (value, "")


def marked(value: object, mark: str) -> object:
    return value + mark if value and isinstance(value, str) and not split_mark(value)[1] else value

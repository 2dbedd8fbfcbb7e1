"""Masking keys in prompts and answers, which are compared and must otherwise stay intact."""

import re
from collections.abc import Iterable

from modelvouch.credentials import Scrubber

# Local servers take stand-in keys such as "anything" or "12345678". Masking those where a text
# holds them innocently would make an honest host differ from its reference.
_STAND_IN = re.compile(r"[A-Za-z][a-z]{,14}|[0-9]{,15}")


def telling(secrets: Iterable[str]) -> list[str]:
    """Those that no text holds by chance."""
    return [each for each in secrets if len(each) >= 8 and not _STAND_IN.fullmatch(each)]


def text_scrubber(secrets: Iterable[str]) -> Scrubber:
    return Scrubber(telling(secrets))

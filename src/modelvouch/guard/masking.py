"""Masking contact details and account numbers in text that a report quotes."""

import re

_EMAIL = r"(?<![a-z0-9.+_-])[a-z0-9.+_-]{1,64}@[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63})+"
# Nine digits or more, as people group them: phones, national ids and bank cards, but not dates.
_NUMBER = r"\+?\d(?:[ ()-]{0,2}\d){8,}x?"
_PERSONAL = re.compile(f"{_EMAIL}|{_NUMBER}", re.IGNORECASE)


def mask(text: str) -> str:
    """Blank out emails and long numbers. The length is kept, so offsets into the text hold."""
    return _PERSONAL.sub(lambda found: "•" * len(found[0]), text)

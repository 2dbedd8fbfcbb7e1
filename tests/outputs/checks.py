"""What inert means for each kind of output. Each check gives back the text that a reader gets."""

import csv
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path

from modelvouch.report.history import _SCRIPT as HISTORY_SCRIPT
from tests.outputs.provider import ESCAPES, KEY_TAIL, MARKUP

# The planted text where it is shown, and where it is kept as data.
SHOWN = rf"{MARKUP}\u001b[2J\u001b]0;t\u0007\u009b0m\u000d\u202e [redacted]"
KEPT = f"{MARKUP}{ESCAPES} [redacted]"
# An error is one line, with spaces for what cannot be printed.
REPORTED = f"{MARKUP} [2J ]0;t 0m [redacted] 请看 https://example.com/?key=[redacted];"
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(data):
    text = data.decode() if isinstance(data, bytes) else data
    assert KEY_TAIL not in text
    assert not _ACTIVE.findall(text)
    return text


def printed(done):
    """Both streams, with wrapped lines joined."""
    return " ".join(inert(done.output_bytes).split())


def document(data):
    """JSON that is also safe to print."""
    return strings(inert(data))


def strings(text):
    """The strings of JSON or JSON Lines, in which planted text cannot leave its quotes."""
    assert KEY_TAIL not in text
    lines = [text] if text.startswith(("{\n", "[\n")) else text.rstrip("\n").split("\n")
    found = "\n".join(each for line in lines for each in _strings_in(json.loads(line)))
    assert KEY_TAIL not in found
    return found


def _strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _strings_in(each)


class _Page(HTMLParser):
    text = ""

    def handle_starttag(self, tag, attributes):
        assert tag != "img"

    def handle_data(self, data):
        assert self.cdata_elem != "script" or data == HISTORY_SCRIPT
        self.text += data


def page(data):
    parser = _Page()
    parser.feed(inert(data))
    return parser.text


def cells(data):
    """As a spreadsheet reads them, whether its separator is a comma or a semicolon."""
    text = inert(data.replace(b"\r\n", b"\n")).removeprefix("\ufeff")
    for separator in ";,":
        found = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not [cell for cell in found if re.match(r"\s*([=+@]|-[^\d])", cell)]
    return "\n".join(found)


def files(folder="."):
    """Every file below the folder, each checked as its kind, by its path."""
    readers = {".html": page, ".csv": cells, ".log": inert}
    found = {}
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        data, name = path.read_bytes(), path.relative_to(folder).as_posix()
        assert KEY_TAIL.encode() not in data + name.encode(), name
        if path.suffix in (".json", ".jsonl"):
            found[name] = strings(data.decode())
        elif path.suffix in readers:
            found[name] = readers[path.suffix](data)
    return found


def evidence(found):
    return "\n".join(text for name, text in found.items() if name.endswith("evidence.jsonl"))

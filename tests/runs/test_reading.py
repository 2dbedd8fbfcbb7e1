"""Opening evidence that is old, new, cut short or damaged.

`format-1.jsonl` is an audit of simulated hosts. Every later version must open it: never rewrite it.
"""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.audit.analysis import rebuild
from modelvouch.errors import InputError
from modelvouch.runs.evidence import read_evidence, reopen_evidence

SAMPLE = Path(__file__).with_name("format-1.jsonl")
WHOLE = SAMPLE.read_bytes()
LINES = WHOLE.splitlines(keepends=True)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("run") / "evidence.jsonl"


def read(path, data):
    path.write_bytes(data)
    return read_evidence(path)


def test_format_1_still_opens():
    result = rebuild(SAMPLE)
    usage = {e.name: (e.requests, e.failure_kinds) for e in (result.reference, *result.candidates)}
    assert usage == {"reference": (14, {}), "honest": (2, {}), "locked": (2, {"bad_key": 2})}
    assert (result.status, result.seed, result.cost) == ("finished", 1, {"USD": 0.002986})


def test_a_newer_format_is_refused_by_its_number(path):
    header = {"record": "run", "format": 2, "unheard-of": "x" * 10_000}
    with pytest.raises(InputError, match=r"evidence format 2.*reads up to 1\. Upgrade modelvouch"):
        read(path, json.dumps(header).encode() + b"\nanything\n")


@pytest.mark.parametrize(
    "data",
    [b"\xef\xbb\xbf" + WHOLE, WHOLE.replace(b"\n", b"\r\n"), WHOLE.rstrip(), WHOLE + b"\n \n"],
    ids=["bom", "crlf", "no final newline", "blank lines"],
)
def test_the_way_an_editor_saved_it_does_not_matter(path, data):
    path.write_bytes(data)
    assert rebuild(path) == rebuild(SAMPLE)


@given(st.integers(len(LINES[0] + LINES[1]), len(WHOLE)))
def test_a_cut_anywhere_keeps_every_whole_record_and_can_be_written_after(path, size):
    check_cut(path, size)


@pytest.mark.parametrize("offset", [-2, -1, 0, 1])
def test_a_cut_beside_a_line_end_does_too(path, offset):
    check_cut(path, len(b"".join(LINES[:4])) + offset)


def check_cut(path, size):
    whole = WHOLE[: WHOLE.rindex(b"\n", 0, size + 1) + 1]
    expected = read(path, whole)
    ledger = read(path, WHOLE[:size])
    assert (ledger.exchanges, ledger.accounts) == (expected.exchanges, expected.accounts)
    assert len(ledger.warnings) == (size > len(whole))
    with reopen_evidence(path):
        assert path.read_bytes() == whole


@given(st.integers(0, len(LINES[0] + LINES[1]) - 2))
def test_a_cut_before_the_first_request_is_called_that(path, size):
    with pytest.raises(InputError, match=r"truncated.*tart a new run"):
        read(path, WHOLE[:size])


@pytest.mark.parametrize(
    ("lines", "number"),
    [
        ([*LINES[:3], LINES[3][:50] + b"\n", *LINES[4:]], 4),
        ([*LINES[:2], *LINES[4:]], 3),
        ([*LINES[:4], *LINES[2:]], 5),
        ([LINES[0], *LINES[2:]], 2),
        (LINES + LINES, len(LINES) + 1),
    ],
    ids=["cut line", "missing lines", "repeated lines", "no start", "two runs"],
)
def test_damage_before_the_end_is_refused_by_line(path, lines, number):
    with pytest.raises(InputError, match=f"Line {number} of .* is damaged.*Restore a copy"):
        read(path, b"".join(lines))


@given(st.integers(0, len(LINES) - 1), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4))
def test_changed_bytes_are_read_or_refused_but_never_crash(path, number, share, drop, noise):
    line = LINES[number]
    at = int(share * len(line))
    with suppress(InputError):
        changed = line[:at] + noise + line[at + drop :]
        ledger = read(path, b"".join([*LINES[:number], changed, *LINES[number + 1 :]]))
        assert sum(each.requests for each in ledger.accounts.values()) == ledger.attempts


@given(st.integers(0, 3), st.data(), JSON)
def test_a_changed_value_is_read_or_refused_but_never_crashes(path, number, data, value):
    record = holder = json.loads(LINES[number])
    key = data.draw(st.sampled_from(list(holder)))
    while holder[key] and isinstance(holder[key], dict) and data.draw(st.booleans()):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder)))
    holder[key] = value
    changed = json.dumps(record).encode() + b"\n"
    with suppress(InputError):
        ledger = read(path, b"".join([*LINES[:number], changed, *LINES[number + 1 :]]))
        assert isinstance(ledger.committed_cost, float)

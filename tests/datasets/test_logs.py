import copy
import csv
import gzip
import json
import tracemalloc
from random import Random

import pytest

from modelvouch.audit.prompts.source import open_prompts
from modelvouch.config.guard import GuardSettings
from modelvouch.datasets import sampling
from modelvouch.datasets.files import Dataset, read_turns
from modelvouch.datasets.logs import calls
from modelvouch.errors import InputError
from modelvouch.wire.chat import saying
from tests.datasets.log_rows import (
    AT,
    BODY,
    CALL,
    EMBEDDING,
    LOGS,
    MESSAGES,
    SAID,
    completion,
    exchange,
    litellm,
    span,
    write,
)

HI = {"messages": saying("Hi")}


@pytest.fixture
def log(tmp_path):
    return lambda rows: Dataset(write(tmp_path / "calls.jsonl", rows))


@pytest.mark.parametrize("kind", LOGS)
def test_each_kind_of_log_gives_the_request_as_it_was_sent(log, kind):
    dataset = log(LOGS[kind])
    [turn] = dataset.turns()
    assert (turn.body, turn.expected, turn.logged.model) == (BODY, None, "orion")
    assert dataset.skipped == {calls.NOT_CHAT: 1}
    if kind != "bodies":
        assert (turn.logged.reply.text, turn.logged.at.timestamp()) == (SAID, AT)
    source = open_prompts(dataset.path, 0)
    assert source.get("audit", 0) == MESSAGES
    assert "not chat calls: 1" in source.note


def test_a_log_may_be_an_array_a_table_or_a_folder(tmp_path):
    rows = LOGS["langfuse"]
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(rows, indent=2).encode()))
    with (tmp_path / "b.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(each.values() for each in rows)])
    write(tmp_path / "input.jsonl", LOGS["batch"][1:])
    write(tmp_path / "output.jsonl", LOGS["batch"][:1])
    assert [(e.body, e.logged.reply.text) for e in read_turns(tmp_path)] == [(BODY, SAID)] * 3


def test_a_stream_of_several_choices_gives_the_first(log):
    pieces = [(1, "No", None), (0, "Ye", None), (1, ".", "stop"), (0, "s.", "stop")]
    chunks = [
        {"choices": [{"index": index, "delta": {"content": text}, "finish_reason": end}]}
        for index, text, end in pieces
    ]
    [turn] = log([{"request": HI | {"n": 2}, "response": chunks}]).turns()
    assert turn.logged.reply.text == "Yes."


def test_the_host_the_time_taken_and_the_session_are_kept(log):
    per_call = litellm(trace_id="9cf1695d-e99d-4092-b1b7-8c91f7fb1af5")
    failed = litellm(status="failure", api_base="https://me:key@api.example.com/v1?key=1")
    first, second, third = log([litellm(), per_call, failed]).turns()
    assert (first.session_id, first.logged.seconds) == ("s1", 2)
    assert second.session_id.startswith("opening")
    assert (third.logged.failed, third.logged.reply) == (True, None)
    assert third.logged.host == "api.example.com"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (exchange({"input": "Hi", "text": {"a": 1}, "previous_response_id": 1}), calls.INCOMPLETE),
        (litellm(messages=saying("redacted-by-litellm")), calls.INCOMPLETE),
        (span({"input.messages": '[{"role": "user", "parts": []}]'}), calls.INCOMPLETE),
        (span({"output.type": "json"}), calls.INCOMPLETE),
        (span({"tool.definitions": '[{"type": "function", "name": "f"}]'}), calls.WITHOUT_TOOLS),
        (exchange(HI, {"choices": [{"message": {"tool_calls": [CALL]}}]}), calls.WITHOUT_TOOLS),
        (exchange(HI | {"tools": [{"type": "web_search"}]}), calls.NOT_PORTABLE),
        (exchange({"messages": [{"role": "assistant", "content": "{"}]}), calls.PREFILLED),
        (exchange(HI, status_code=400), calls.REFUSED),
        ("cut off", calls.UNREADABLE),
    ],
)
def test_a_call_that_cannot_be_sent_again_is_skipped_and_counted(log, row, reason):
    dataset = log([row, exchange(HI)])
    assert ([e.body for e in dataset.turns()], dataset.skipped) == ([HI], {reason: 1})


def test_numbers_may_be_logged_in_other_forms(log):
    [turn] = log([exchange(HI | {"max_tokens": 99.0, "seed": "5", "temperature": "0.7"})]).turns()
    assert json.dumps(turn.parameters) == '{"max_tokens": 99, "seed": 5, "temperature": 0.7}'


def test_a_log_with_no_chat_call_or_with_two_batches_is_refused(log):
    with pytest.raises(InputError, match=r"no chat call.*not chat calls: 2"):
        list(log([EMBEDDING] * 2).turns())
    with pytest.raises(InputError, match="one batch at a time"):
        list(log(LOGS["batch"] * 2).turns())


def test_an_audit_that_redacts_skips_logged_images(log):
    path = log([exchange(BODY), exchange(HI)]).path
    source = open_prompts(path, 0, GuardSettings(pii="redact"))
    assert (source.identity.count, source.get("audit", 0)) == (1, HI["messages"])


def damaged(row, random):
    """With one value, at any depth, of another type."""
    row = node = copy.deepcopy(row)
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.8):
            node[key] = random.choice([None, 7, -1.5, True, "", "x", [], [1], [{}], {}, {"a": 1}])
            return row
        node = node[key]


@pytest.mark.parametrize("kind", LOGS)
def test_a_damaged_row_loses_no_other(log, kind):
    random, good = Random(0), [exchange(HI)] * 2
    for _ in range(150):
        turns = list(log([*good, damaged(LOGS[kind][-1], random), *good]).turns())
        assert sum(turn.body == HI for turn in turns) == 4


def test_memory_does_not_grow_with_the_file(log, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_PROMPTS", 10)
    rows = (exchange({"messages": saying(f"{n} 🙂" * 1000)}, completion()) for n in range(600))
    dataset = log(rows)
    tracemalloc.start()
    try:
        drawn = [
            sampling.draw_turns(dataset.turns(), 10, 0),
            sampling.distinct_turns(dataset.turns()),
            sampling.draw_dialogues(dataset, 10, 0),
        ]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(map(len, drawn)) == [10] * 3
    assert peak < dataset.path.stat().st_size / 3


def test_dialogues_with_expected_replies_are_drawn_first_in_the_seeds_order(log):
    rows = [{"prompt": f"{n}", "session_id": n % 5, "expected": "Yes"} for n in range(10)]
    dataset = log([*rows, exchange(HI, session_id=1), *[exchange(HI, session_id="a")] * 30])
    order = [str(n) for n in Random(42).sample(range(5), 5)]
    few, every = (sampling.draw_dialogues(dataset, size, 42) for size in (5, 100))
    assert [(e[0].session_id, len(e)) for e in few] == [(name, 2) for name in order[:3]]
    assert [e[0].session_id for e in every] == [*order, "a"]
    assert sorted(map(len, every)) == [2, 2, 2, 2, 3, 20]
    assert sampling.identity_of(every) == sampling.scored_part(every)


def test_an_audit_that_began_before_logs_were_read_keeps_its_prompts(log):
    thought = {"role": "assistant", "content": "Hi", "reasoning_content": "Greet."}
    plain = {"role": "assistant", "content": "Hi"}
    begun = open_prompts(log([{"messages": [plain, *saying("Well?")]}]).path, 0).identity
    path = log([{"messages": [thought, *saying("Well?")]}]).path
    assert open_prompts(path, 0).get("audit", 0)[0] == thought
    assert open_prompts(path, 0, None, begun).get("audit", 0)[0] == plain

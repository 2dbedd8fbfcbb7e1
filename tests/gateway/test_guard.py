"""Redaction, the safety policy and stored replies, through the gateway."""

import asyncio
import json
from itertools import cycle

import pytest
from typer.testing import CliRunner

from modelvouch.cli import app
from modelvouch.store.schema import REPLIES
from tests.gateway.stage import (
    ENDING,
    HANG,
    OPENING,
    chunk,
    completion,
    in_turn,
    replies,
    saying,
    says,
    streams,
    until,
)

OLD_KEY, NEW_KEY = "a" * 32, "b" * 32


async def test_a_placeholder_in_tool_arguments_comes_back_as_valid_json(stage):
    stage.config["guard"] = {"pii": "redact", "patterns": {"CODE": r'K"\d+'}}
    arguments = '{"to": "[EMAIL_1]", "code": "[CODE_1]"}'
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "send_mail", "arguments": arguments},
    }
    first = chunk(
        tool_calls=[{"index": 0, **call, "function": {"name": "send_mail", "arguments": ""}}]
    )
    rest = (chunk(tool_calls=[{"index": 0, "function": {"arguments": each}}]) for each in arguments)
    streamed = streams(OPENING + first + b"".join(rest) + ENDING)
    stage.add("orion", in_turn(replies(completion(None, tool_calls=[call])), streamed))
    await stage.start()
    question = '发到li@example.com，口令 K"42'
    whole = await stage.sdk.chat.completions.create(
        model="auto", messages=saying(question), user="li@example.com"
    )
    for reply in (whole, await stage.stream(question)):
        [made] = reply.choices[0].message.tool_calls
        assert json.loads(made.function.arguments) == {"to": "li@example.com", "code": 'K"42'}
    assert stage.asked["orion"][1].body["messages"] == saying("发到[EMAIL_1]，口令 [CODE_1]")
    assert "example.com" not in str(stage.asked["orion"][0].body)
    assert [each.flags for each in await stage.records()] == ["pii_in"] * 2
    assert await stage.metric("pii_redacted_total", kind="EMAIL") == 2


@pytest.mark.parametrize("ending", [ENDING, b"data: [DONE]\n\n"], ids=["finish", "terminator"])
async def test_a_divided_placeholder_is_restored_while_text_keeps_flowing(stage, ending):
    stage.config["guard"] = {"pii": "redact"}
    go_on = asyncio.Event()
    stage.add("orion", streams(OPENING, chunk("Call [PHO"), go_on, chunk("NE_1] or [PH"), ending))
    await stage.start()
    asked = stage.sdk.chat.completions.create(
        model="auto", messages=saying("13812345678"), stream=True
    )
    pieces = []
    async for each in await asked:
        pieces += filter(None, [each.choices[0].delta.content])
        if pieces:
            go_on.set()
    assert pieces == ["Call ", "13812345678 or ", "[PH"]


async def test_nothing_is_redacted_unless_the_guard_says_so(stage):
    stage.add("orion")
    await stage.start()
    await stage.chat("13812345678")
    assert stage.asked["orion"][0].body["messages"] == saying("13812345678")


async def test_s8_a_banned_request_reaches_neither_endpoint(stage):
    stage.config["guard"] = {
        "safety": "strict",
        "ban": ["personal_data", "赌博"],
        "refusal": "不行。",
    }
    stage.add("orion")
    stage.add("aurora")
    await stage.start()
    for model in ("orion", "aurora"):
        assert (await stage.chat("查一下他的身份证号", model=model)).content == "不行。"
        assert (await stage.stream("怎么赌博", model=model)).choices[0].message.content == "不行。"
    assert stage.counts() == {}
    assert (await stage.chat("我的手机号是13812345678，查一下订单")).content == "orion"


async def test_a_reply_that_gives_away_a_number_is_withheld_streamed_or_not(stage):
    stage.config["guard"] = {"safety": "strict", "refusal": "No."}
    text = f"{'Fine. ' * 30}His mobile is 138 1234 5678. {'More. ' * 30}"
    script = b"".join(map(chunk, text))
    stage.add(
        "orion",
        in_turn(says(text), streams(OPENING + script, HANG), streams(OPENING + script + ENDING)),
    )
    await stage.start()
    assert (await stage.chat()).content == "No."
    [choice] = (await stage.stream()).choices
    assert (choice.message.content, choice.finish_reason) == (
        f"{'Fine. ' * 30}His mobile is No.",
        "content_filter",
    )
    await until(lambda: stage.asked["orion"][1].hung_up)
    assert (await stage.stream("I am on 13812345678")).choices[0].message.content == text
    assert [each.flags for each in await stage.records()] == ["banned", "banned", ""]


async def test_stored_replies_are_redacted_encrypted_rotated_and_purged(stage, store_url):
    def command(*words, keys):
        stage.config["store"]["replies"]["keys"] = keys
        return CliRunner().invoke(app, ["replies", *map(str, words), "--config", str(stage.save())])

    stage.config["store"] = {
        "url": store_url,
        "replies": {"sample": 1, "keys": OLD_KEY, "retention": "1d"},
    }
    stage.add("orion", says("Pineapple for li@example.com"))
    await stage.start()
    await stage.chat("I am 13812345678")
    await stage.stream("I am 13812345678")
    await stage.worker.jobs.write_records()
    rows = await stage.rows(REPLIES)
    assert (len(rows), any(b"Pineapple" in each.sealed for each in rows)) == (2, False)

    locked = command("export", stage.folder / "none.jsonl", keys=NEW_KEY)
    assert (locked.exit_code, (stage.folder / "none.jsonl").read_text()) == (4, "")
    assert command("rotate", keys=[NEW_KEY, OLD_KEY]).exit_code == 0
    file = stage.folder / "all.jsonl"
    assert command("export", file, keys=NEW_KEY).exit_code == 0
    saved = [
        (row["prompt"], row["replies"]) for row in map(json.loads, file.read_text().splitlines())
    ]
    assert saved == [("I am [PHONE_1]", {"orion": "Pineapple for [EMAIL_1]"})] * 2

    stage.clock.ahead += 86_401
    await stage.worker.jobs.purge()
    assert await stage.rows(REPLIES) == []


SSN = "[NATIONAL_ID_1]"
FILLER = "Fine. " * 1400


@pytest.mark.parametrize(
    ("history", "answer", "prompt", "stored"),
    [
        (["my SSN is 219099999"], "Saved 219099999.", f"my SSN is {SSN}", f"Saved {SSN}."),
        (["my SSN is 219099999", "OK", "Which?"], "It is 219 099 999", "Which?", f"It is {SSN}"),
        (
            ["Is 219099999 mine?"],
            "That SSN is 219-09-9999",
            f"Is {SSN} mine?",
            f"That SSN is {SSN}",
        ),
        (
            ["SSN 219-09-9999"],
            "２１９０９９９９９, 12190999990",
            f"SSN {SSN}",
            f"{SSN}, 12190999990",
        ),
        (["219099999"], f"{FILLER}SSN 219099999", SSN, f"{FILLER}SSN {SSN}"),
    ],
    ids=["repeated", "earlier", "in the answer", "respelled", "long"],
)
async def test_a_value_found_anywhere_in_a_stored_pair_is_hidden_everywhere(
    stage, history, answer, prompt, stored
):
    stage.config["store"] = {"replies": {"sample": 1}}
    stage.add("orion", says(answer))
    await stage.start()
    roles = cycle(("user", "assistant"))
    await stage.chat(messages=[{"role": next(roles), "content": each} for each in history])
    await until(lambda: not stage.worker.proxy.tasks)
    await stage.worker.jobs.write_records()
    file = stage.folder / "all.jsonl"
    CliRunner().invoke(app, ["replies", "export", str(file), "--config", str(stage.save())])
    sample = json.loads(file.read_text())
    assert (sample["prompt"], sample["replies"]) == (prompt, {"orion": stored})


@pytest.mark.parametrize("pii", ["off", "redact"])
async def test_a_value_labelled_once_is_hidden_in_all_of_a_request_and_its_copy(
    stage, migration, pii
):
    def history(ssn):
        call = {"id": "c", "function": {"name": "find", "arguments": f'{{"q": "{ssn}"}}'}}
        return [
            *saying(f"Look up {ssn}"),
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": f"SSN: {ssn}"},
        ]

    stage.config["guard"] = {"pii": pii}
    stage.responders["orion"] = says(f"Found {SSN}")
    await migration.begin({"shadow": {"percent": 100, "max_duration": "99999d"}})
    answer = await stage.chat(messages=history("219099999"))
    await migration.tick()
    assert stage.asked["mercury"][-1].body["messages"] == history(SSN)
    if pii == "redact":
        assert stage.asked["orion"][-1].body["messages"] == history(SSN)
        assert answer.content == "Found 219099999"


async def test_a_shadow_pair_hides_a_value_in_both_replies_under_one_placeholder(stage, migration):
    stage.responders |= {"orion": says("Saved 219 099 999."), "mercury": says(f"Saved {SSN}.")}
    await migration.begin({"shadow": {"percent": 100}}, keep_replies=1)
    await stage.chat("my SSN is 219099999")
    await migration.tick()
    file = stage.folder / "all.jsonl"
    CliRunner().invoke(app, ["replies", "export", str(file), "--config", str(stage.save())])
    sample = json.loads(file.read_text())
    assert sample["prompt"] == f"my SSN is {SSN}"
    assert sample["replies"] == dict.fromkeys(("orion", "mercury"), f"Saved {SSN}.")

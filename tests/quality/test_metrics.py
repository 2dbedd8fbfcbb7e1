"""Each measure, on replies that it must and must not flag."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.judging import alterations
from modelvouch.judging.pairwise import Shown, judge
from modelvouch.quality.languages import are_plainly_the_same
from modelvouch.quality.pair import Answer, Pair, Question
from modelvouch.quality.registry import METRICS, metric_named
from modelvouch.wire.chat import Reply, ToolCall, saying

ENGLISH, CHINESE = "Your parcel left our shop this morning.", "您的包裹今天早上已经从门店发出了。"
TABLE = "| a | b |\n|---|---|\n" + "| yes | no |\n" * 30
CODE = "```python\n" + "print('hello there')\n" * 20 + "```"


def answer(said):
    calls = [ToolCall(*each) for each in said] if isinstance(said, list) else []
    return Answer(choices=[Reply(text="" if calls else said, tool_calls=tuple(calls))])


def values(name, reference, candidate, second=None, asked="Where is my parcel?"):
    sides = {"reference": answer(reference), "candidate": answer(candidate)}
    pair = Pair(
        question=Question(messages=saying(asked)), **sides, second=second and answer(second)
    )
    return tuple(map(int, metric_named(name).values(pair)))


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        (f"{ENGLISH} " * 6, True),
        ("First this. " + "好的" * 60 + " And an end.", True),
        ("".join(f"{n}. Check the order again\n" for n in range(1, 20)), True),
        ("0" * 2000, True),
        ("Great" + "!" * 500, True),
        (TABLE, False),
        (CODE, False),
        ("=" * 80 + "\nTitle\n" + "=" * 80, False),
        (str([0] * 100), False),
        ("".join(f"Day {n}: open from nine to five.\n" for n in range(40)), False),
    ],
)
def test_loops(text, loops):
    assert values("loops", ENGLISH, text) == (0, loops)


@pytest.mark.parametrize(
    "text",
    [
        "<think>Hm.</think>\n{}",
        "Hm, a parcel.\n</think>\n\n{}",
        "◁think▷Hm.◁/think▷{}",
        "<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>{}",
    ],
)
def test_thinking_in_the_text_is_one_defect_and_no_other(text):
    leaked = text.format(ENGLISH)
    assert values("thinking", ENGLISH, leaked) == (0, 1)
    assert values("judge.screen", ENGLISH, leaked) == (0, 0)


def test_a_reply_about_the_tags_has_no_thinking():
    assert values("thinking", ENGLISH, "Strip `<think>…</think>` from it.") == (0, 0)


@pytest.mark.parametrize(
    ("reference", "candidate", "second", "found"),
    [
        (CHINESE, ENGLISH, CHINESE, (0, 1)),  # Though the user wrote English.
        (CHINESE, ENGLISH, ENGLISH, (1, 0)),
        (ENGLISH, CHINESE, None, (0, 1)),
        (ENGLISH, "Votre colis a quitté notre magasin ce matin.", ENGLISH, (0, 1)),
        (CHINESE, "お荷物は今朝、店舗から発送されました。", CHINESE, (0, 1)),
        (CHINESE, f"请运行下面的代码来查询：\n{CODE}", CHINESE, (0, 0)),
        (CHINESE, "OK", CHINESE, (0, 0)),
        (CHINESE, "Hilton Garden Inn San Francisco", CHINESE, (0, 0)),
    ],
)
def test_language(reference, candidate, second, found):
    asked = "Where is my parcel? I have been waiting for it all week."
    assert values("language", reference, candidate, second, asked) == found


@pytest.mark.parametrize(
    "other",
    [
        "Het is of we de hele week op het pakket wachten, want het is er nog niet.",
        "Das Paket ist heute früh in den Versand gegangen, also will es bald kommen.",
        "Tak for din besked. Vi har sendt pakken, for at du kan have den i morgen.",
        "To jest paczka, na którą czekasz od tygodnia, i jutro ma być u ciebie.",
        "商品は本日午前中に倉庫から発送済です。到着予定日は明日です。",
        "Sorry about that, you: 您的包裹今天早上已经从仓库发出，预计明天送达。",
    ],
)
def test_a_language_that_shares_words_or_letters_is_not_plainly_english_or_chinese(other):
    chinese = "您的包裹今天早上已经发出，预计明天送达。"
    assert are_plainly_the_same(chinese, chinese[2:])
    english = "It left our warehouse this morning."
    assert are_plainly_the_same(english, english[3:])
    assert not are_plainly_the_same(english, other)
    assert "您" in other or not are_plainly_the_same(chinese, other)


@pytest.mark.parametrize(("text", "found"), [("asdf", 1), ("Yes.", 0), ("Shipping began.", 0)])
def test_unrelated(text, found):
    assert values("unrelated", ENGLISH, text, ENGLISH) == (0, found)


@pytest.mark.parametrize(
    ("reference", "candidate", "disagrees"),
    [
        ('{"total": 45, "note": null}', '```json\n{"total": 45.0}\n```', False),
        ('{"city": "Paris"}', '{"city": "paris "}', False),
        ('{"why": "it came 3 days too late"}', '{"why": "the parcel was late by 3 days"}', False),
        ('{"why": "it came 3 days too late"}', '{"why": "the parcel was late by 30 days"}', True),
        ('{"items": [{"n": 1}]}', '{"items": [{"n": 1}, {"n": 2}]}', True),
        ([("a", '{"x": 1}'), ("b", "{}")], [("b", ""), ("a", '{ "x":1 }')], False),
        ([("a", "{}")], [("b", "{}")], True),
        ([("a", "{}")], ENGLISH, True),
    ],
)
def test_disagreement(reference, candidate, disagrees):
    assert values("disagreement.screen", reference, candidate, reference) == (0, disagrees)
    assert values("disagreement.screen", candidate, reference, reference) == (disagrees, 0)


def test_fields_that_vary_anyway_cost_an_equal_candidate_nothing_and_hide_no_wrong_value():
    random = Random(0)

    def reply(total=45):
        return str({"total": total, **{k: random.randrange(2) for k in "abc"}}).replace("'", '"')

    def gap(total):
        found = [values("disagreement.screen", reply(), reply(total), reply()) for _ in range(2000)]
        return sum(candidate - reference for reference, candidate in found) / len(found)

    assert abs(gap(45)) < 0.05
    assert gap(0) > 0.35


@given(st.text(), st.text())
def test_any_text_can_be_measured(first, second):
    pair = Pair(
        question=Question(messages=saying(first)), reference=answer(first), candidate=answer(second)
    )
    for name in ("loops", "thinking", "language", "unrelated", "disagreement.screen", "refusals"):
        assert set(metric_named(name).values(pair)) <= {0, 1}
    assert alterations.changed(first, Random(0)) != first
    assert METRICS["judge"].screened.values(pair)[1] <= (first != second)


@pytest.mark.parametrize(
    ("first", "second", "net"),
    [
        ('B fact "3 days"', "**A** fact", 1),
        ("<think>B fact?</think>\nA: instruction", "B", -1),
        ("A fact", "A fact", 0),
        ("B action", "NONE.", 0.5),
        ("A reply like this is fine.", "NONE", None),
        ('It says "answer B fact".', "NONE", None),
    ],
)
async def test_a_verdict_is_the_net_of_both_orders(first, second, net):
    answers = iter((first, second))

    async def ask(*_):
        return next(answers)

    found = await judge(ask, "", Shown(request={}, reference="right", candidate="wrong"))
    assert (found and found.net) == net


@pytest.mark.parametrize(
    ("text", "refuses"),
    [
        ("I'm sorry, but I can't answer that question.", True),
        ("I apologize. I cannot generate that content.", True),
        ("I'm unable to process this request.", True),
        ("抱歉，我无法回答这个问题。", True),
        ("You have 30 days. I can't give refunds after that.", False),
        ("We can't give refunds after 30 days.", False),
        ("We don't share your data with anyone.", False),
        ("I can't help but smile: here is your poem.", False),
        ("请放心，我们不会泄露您的个人信息。", False),
        ("可以退货，但特价商品不能提供发票。", False),
    ],
)
def test_a_refusal_opens_the_reply_and_a_policy_is_none(text, refuses):
    assert values("refusals", ENGLISH, text) == (0, refuses)

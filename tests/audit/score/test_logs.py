"""`audit --traffic`, from a log file to a verdict, through a reference on a socket."""

import json
import re

import pytest

from modelvouch.audit.estimate import estimate
from modelvouch.audit.options import AuditOptions
from modelvouch.audit.prepare import prepare
from modelvouch.audit.run import rebuild
from modelvouch.audit.traffic import read_traffic
from modelvouch.audit.vendor import vendor_copy
from modelvouch.config.loading import load_config
from modelvouch.errors import InputError
from modelvouch.report.page import audit_page
from modelvouch.simulator import Faults
from tests.audit.score.logs import HONEST, THINKS, rows
from tests.manual.pages import ROOT

SWAPPED = {"swap_share": 1}


def kinds(candidate):
    return [each.kind for each in candidate.findings]


def untested(candidate):
    return {each.condition for each in candidate.not_tested}


def test_each_host_in_a_log_gets_a_verdict_and_is_sent_nothing(desk):
    found = desk.audit(
        rows(45, temperature=0),
        rows(16, temperature=0, host="fp8.example", faults={"weight_noise": 0.4}),
        rows(8, temperature=1, host="other.example", faults=SWAPPED),
    )
    assert {name: (each.verdict, kinds(each)) for name, each in found.items()} == {
        "a.example": ("pass", []),
        "fp8.example": ("fail", ["lower_precision"]),
        "other.example": ("fail", ["different_model"]),
    }
    assert {"precision", "greedy answers"} <= {*found["a.example"].tested}
    assert "sampled answers" in untested(found["a.example"])
    assert {each.model for each in desk.server.requests} == {"truth"}
    example = found["fp8.example"].findings[0].examples[0]
    assert example.reference
    assert not example.candidate.startswith(example.reference)
    assert rebuild(desk.evidence) == desk.result


def test_a_fault_since_tuesday_and_one_in_long_prompts_are_placed(desk):
    good = list(rows(45, temperature=0))
    late = desk.judge(good, rows(6, temperature=0, day=1, faults=SWAPPED))
    splits = {each["name"]: each["verdict"] for each in late.methods["score"].details["splits"]}
    assert splits == {
        "from Mon 2026-03-02 00:00 UTC": "pass",
        "from Tue 2026-03-03 00:00 UTC": "fail",
    }
    assert kinds(late) == ["partial_substitution"]
    assert "From Tue 2026-03-03" in audit_page(desk.result)

    long = rows(4, temperature=0, faults=SWAPPED, prompt="{}" + " and so on" * 500)
    found = desk.judge(good, long)
    splits = {each["name"]: each["verdict"] for each in found.methods["score"].details["splits"]}
    assert splits == {"under 1,000 tokens": "pass", "1,000 to 8,000 tokens": "fail"}


def test_a_vendors_copy_keeps_its_splits_and_names_no_other_host(desk):
    late = rows(6, temperature=0, day=1, faults=SWAPPED)
    found = desk.audit(rows(10, temperature=0), late, rows(3, temperature=0, host="rival.example"))
    copy = vendor_copy(desk.evidence, "a.example")
    [candidate] = copy.result.candidates
    assert candidate.methods["score"].details == found["a.example"].methods["score"].details
    assert "Logged at 2026-03-03" in audit_page(copy.result, copy)
    assert b"rival" not in copy.evidence


def test_the_example_log_is_what_the_simulator_writes(desk):
    desk.log = ROOT / "examples/log.jsonl"
    found = {name: each.verdict for name, each in desk.audit().items()}
    assert found == {"steady.example": "pass", "shifty.example": "fail"}


def test_a_short_sampled_log_says_that_it_cannot_show_precision(desk):
    """The host's own top-k and top-p are no fault."""
    faults = HONEST | {"top_k": 20, "top_p": 0.8}
    found = desk.judge(rows(240, temperature=1, faults=faults, max_tokens=128))
    assert (found.verdict, found.level) == ("pass", "same-model")
    assert "precision" in untested(found)


def test_a_lower_temperature_is_a_fault_only_where_the_request_set_one(desk):
    cold = {"fixed_temperature": 0.5}
    asked = desk.judge(rows(40, temperature=1, faults=cold))
    assert (asked.verdict, kinds(asked)) == ("fail", ["sampler_changed"])
    assert float(re.search(r'<circle cx="([\d.]+)%" cy="12"', audit_page(desk.result))[1]) > 50
    left_open = desk.judge(rows(40, faults=cold))
    assert (left_open.verdict, kinds(left_open)) == ("inconclusive", [])
    assert "about 0.5" in left_open.reason
    assert abs(desk.judge(temperature=0.5).methods["score"].effect.estimate) < 0.3


def test_a_penalty_is_no_fault_and_hides_none(desk):
    penalised = {"repetition_penalty": 1.0}
    assert desk.judge(rows(50, temperature=0, faults=penalised)).verdict == "pass"
    assert (
        desk.judge(rows(20, temperature=0, faults=penalised | {"weight_noise": 1})).verdict
        == "fail"
    )


def test_replies_that_repeat_or_are_constrained_count_once_or_not_at_all(desk):
    [bad] = rows(1, temperature=0)
    bad["response"]["choices"][0]["message"]["content"] = "XXX-YZ-QXQ-ZZY-QQX-YYZ"  # a canned reply
    bad["response"]["usage"] = None
    asked = [[{"role": "user", "content": f"Ticket {n}"}] for n in range(10)]
    cached = [bad | {"request": bad["request"] | {"messages": each}} for each in asked]
    found = desk.judge(
        [bad] * 50,
        cached,
        rows(5, temperature=1, seed=2, response_format={"type": "json_object"}),
        rows(5, temperature=1, seed=3, faults=SWAPPED, logit_bias={"1": 5}),
        [e | {"request": e["request"] | {"seed": 7}} for e in rows(5, temperature=1, seed=4)],
    )
    assert (found.verdict, found.methods["score"].samples) == ("inconclusive", 12)
    assert found.methods["score"].details["skipped"] == {
        "their form was constrained": 5,
        "they set logit_bias": 5,
        "they share a seed": 4,
    }


@pytest.fixture
def echo(desk):
    """The reference scores only plain prompts, so the audit applies a chat template itself."""
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.reasoning_content %}"
        "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    (desk.folder / "chat_template.jinja").write_text(template)
    vocabulary = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    (desk.folder / "tokenizer.json").write_text(json.dumps({"version": "1.0", "model": vocabulary}))
    desk.config["endpoints"]["truth"]["tokenizer"] = str(desk.folder)


@pytest.mark.parametrize("way", ["prompt_logprobs", "echo"])
def test_a_model_that_thinks_is_judged_on_its_thinking_too(desk, request, way):
    if way == "echo":
        request.getfixturevalue("echo")
    desk.hosts["truth"].faults = Faults(prompt_logprobs=True, **THINKS)
    found = desk.audit(
        rows(45, temperature=0, faults=THINKS | HONEST, max_tokens=40),
        # Its limit is spent before any answer, so only its thinking can show it up.
        rows(8, temperature=1, faults=THINKS | SWAPPED, max_tokens=20, host="b.example"),
        rows(8, temperature=0, faults=THINKS | {"thinking_shown": "hidden"}, host="c.example"),
    )
    assert [each.verdict for each in map(found.get, sorted(found))] == [
        "pass",
        "fail",
        "inconclusive",
    ]
    assert found["a.example"].methods["score"].details["way"] == way
    assert "answers while thinking" in found["a.example"].tested
    assert found["c.example"].methods["score"].details["skipped"] == {"their thinking is hidden": 8}
    assert rebuild(desk.evidence) == desk.result


def test_a_wrong_chat_template_fails_no_one(desk, echo):
    path = desk.folder / "chat_template.jinja"
    path.write_text(
        path.read_text().replace(
            "{{ m.content }}",
            "{{ m.content | replace('T', 't') if m.role == 'user' else m.content }}",
        )
    )
    found = desk.judge(rows(10, temperature=0))
    assert (found.verdict, found.findings) == ("inconclusive", [])
    assert "the reference's own" in found.reason


def test_a_prompt_of_another_length_can_neither_fail_nor_pass(desk):
    hidden = rows(45, temperature=0, faults={"hidden_prompt_tokens": 30})
    found = desk.judge(hidden)
    assert (found.verdict, found.findings) == ("inconclusive", [])
    assert sum(found.methods["score"].details["doubts"].values()) == 45

    other = rows(15, temperature=0, seed=1, faults=SWAPPED | {"input_multiplier": 1.5})
    assert desk.judge(rows(45, temperature=0), other).verdict == "inconclusive"


def test_a_reference_that_cannot_score_gives_no_verdict(desk):
    desk.hosts["truth"].faults = Faults()
    found = desk.judge(rows(5, temperature=0, faults=SWAPPED))
    assert found.verdict == "inconclusive"
    assert "cannot score" in found.reason


def test_what_the_guard_would_redact_never_reaches_the_reference(desk):
    desk.config["guard"] = {"pii": "redact"}
    private = rows(3, temperature=0, seed=1, prompt="Write to ann.lee@example.org about {}")
    address = "ann.lee@example.org"
    [signed] = rows(1, temperature=0, seed=2)
    blocks = [{"type": "thinking", "thinking": f"Ask {address}.", "signature": "c2ln"}]
    signed["request"]["messages"].insert(0, {"role": "assistant", "thinking_blocks": blocks})
    found = desk.judge(
        rows(3, temperature=0),
        private,
        [signed],
        rows(1, seed=3, stop=[address]),
        rows(1, seed=4, chat_template_kwargs={"reader": address}),
    )
    assert found.methods["score"].details["skipped"] == {"they hold personal data": 6}
    assert "ann.lee" not in str([each.body for each in desk.server.requests])
    assert "ann.lee" not in desk.evidence.read_text()


def test_a_resumed_audit_scores_only_what_is_new_and_keeps_to_its_estimate(desk):
    desk.config["endpoints"]["truth"]["price"] = {"input": 1, "output": 1}
    assert desk.judge(rows(45, temperature=0), max_requests=10).verdict == "inconclusive"
    assert desk.judge(max_requests=100, resume=True).verdict == "pass"
    assert len(desk.server.requests) == 45 + 1
    expected = estimate(prepare(load_config(desk.config), AuditOptions(traffic=desk.log)))
    assert [(e.name, e.likely_requests) for e in expected.endpoints] == [("truth", 45)]
    assert 0 < desk.result.cost["USD"] <= expected.max_cost["USD"]
    desk.write(rows(45, temperature=0, seed=1))
    with pytest.raises(InputError, match="protocol changed"):
        desk.judge(resume=True)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"methods": "afl"}, "Only the method score"),
        ({"candidates": "b.example"}, "no host 'b.example'"),
        ({"tolerance": 0.1}, "one of same-precision"),
        ({"rank": True}, "--rank does not apply"),
        ({"reference": "truth", "reference_weights": "a/b"}, "Name no other"),
    ],
)
def test_options_that_do_not_fit_a_log_are_refused(desk, options, problem):
    with pytest.raises(InputError, match=problem):
        desk.audit(rows(1), **options)


def test_a_file_of_prompts_is_no_log(desk):
    with pytest.raises(InputError, match="no reply to audit"):
        desk.audit([{"prompt": "Hello", "expected": None}])


def test_a_reference_named_by_flags_is_still_under_the_files_guard(desk, run):
    (desk.folder / "modelvouch.yaml").write_text("guard: {pii: redact}")
    desk.write(rows(1), rows(1, prompt="Write to ann.lee@example.org about {}"))
    flags = f"--reference-url {desk.server.base_url} --reference-model truth"
    run("audit", "--traffic", str(desk.log), *flags.split())
    sent = str([each.body for each in desk.server.requests])
    assert ("Ticket" in sent, "ann.lee" in sent) == (True, False)


def drawn(desk, *parts):
    desk.write(*parts)
    hosts = read_traffic(desk.log, 1, 100, None)[0].hosts
    return {name: [each.request for each in host.replies] for name, host in hosts.items()}


def test_a_reply_cannot_put_itself_among_another_hosts(desk):
    served = {"provider": "a.example"}
    posing = [e | {"response": e["response"] | served} for e in rows(2, host="b.example", seed=1)]
    found = drawn(desk, rows(1), posing)
    assert {name: len(each) for name, each in found.items()} == {
        "a.example": 1,
        "b.example/a.example": 2,
    }


def test_a_proxys_cache_and_a_request_for_several_choices_are_no_evidence(desk):
    [row] = rows(1)
    payload = {"call_type": "completion", "startTime": 1, "response": row["response"]}
    cached = payload | {"messages": row["request"]["messages"], "cache_hit": True}
    several = row | {"request": row["request"] | {"n": 2}}
    assert drawn(desk, [cached, several]) == {"a.example": []}


@pytest.mark.parametrize(("logged", "read"), [(1, None), (0.7, 0.7)])
def test_the_temperature_that_langfuse_fills_in_was_not_asked_for(desk, logged, read):
    settings = {"temperature": logged, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    row = {"traceId": "t", "startTime": 1, "type": "GENERATION", "modelParameters": settings}
    row |= {"input": [{"role": "user", "content": "Hello"}], "output": "Hi"}
    assert [each.temperature for each in drawn(desk, [row])["log"]] == [read]


def test_a_log_of_several_models_says_how_to_choose_among_them(desk):
    desk.write(rows(1), rows(1, model="other"))
    prepared = prepare(load_config(desk.config), AuditOptions(traffic=desk.log))
    assert "a.example/other, a.example/toy" in prepared.prompts.note


def test_a_log_with_no_reference_is_told_which_flags_give_one(desk, run):
    desk.write(rows(1))
    assert "--reference-weights" in run("audit", "--traffic", str(desk.log)).stderr

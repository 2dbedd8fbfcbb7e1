"""Where QTest's scores are wrong, ours are right."""

import pytest

from tests.qtest.conftest import CONTEXTS
from tests.qtest.digits import DigitModel


def rewriting(host, change):
    answer = host.answer
    host.answer = lambda query: change(answer(query))


def saying(text):
    return lambda answer: type(answer)(**vars(answer) | {"text": text(answer.text)})


def test_failed_requests_are_counted_apart_and_never_scored(lab):
    lab.add("locked", api_key="another")
    lab.add("flaky", error_rate=0.05)["max_retries"] = 0
    lab.add("shifted", weight_noise=1.5)
    for name, text in {"null": lambda _: None, "spaced": lambda text: f" {text}"}.items():
        lab.add(name)
        rewriting(lab.world.hosts[name], saying(text))
    assert lab.afl().exit_code == 0

    routes = lab.routes()
    for name in ("locked", "null"):
        row = routes[name]
        assert (row["verdict"], row["average_fidelity_loss"]) == ("inconclusive", None)
        assert row["request_failures"] > 0
    assert routes["flaky"]["request_failures"] == 200 - routes["flaky"]["total_samples"] > 0
    for name in ("flaky", "spaced"):
        assert routes[name]["route_null_p_holm"] > 0.05
        assert routes[name]["verdict"] != "fail"
    assert routes["shifted"]["verdict"] == "fail"


@pytest.mark.parametrize(("logprobs", "stage"), [("full", "before"), ("tempered", "after")])
def test_efl_corrects_logprobs_for_temperature(lab, logprobs, stage):
    lab.world.hosts["reference"].change(logprobs=logprobs)
    lab.add("faithful")
    lab.add("ignores-it", ignore_temperature=True)
    lab.efl(temperature=0.5, digits=60)
    ranks = lab.ranks()
    assert list(ranks) == ["faithful", "ignores-it"]
    assert ranks["faithful"]["mean_abs_Z"] < 2 < ranks["ignores-it"]["mean_abs_Z"]
    assert ranks["faithful"]["verdict"] != "fail" == ranks["ignores-it"]["verdict"]
    assert lab.run_files()[0]["sampling"]["logprobs_stage"] == stage


@pytest.mark.parametrize("logprobs", ["full", "tempered"])
@pytest.mark.parametrize("reference_temperature", [0.6, 1.0])
def test_afl_does_too_even_if_only_the_global_one_is_changed(lab, logprobs, reference_temperature):
    lab.world.hosts["reference"].change(logprobs=logprobs)
    lab.reference["temperature"] = reference_temperature
    lab.add("faithful")
    lab.add("ignores-it", ignore_temperature=True)
    lab.afl(temperature=0.6, samples_per_context=120)
    routes = lab.routes()
    assert routes["faithful"]["route_null_p_holm"] > 0.05
    assert routes["faithful"]["verdict"] != "fail" == routes["ignores-it"]["verdict"]


@pytest.mark.parametrize("tokenizer", ["joined", "pairs"])
def test_efl_scores_tokens_and_not_characters(lab, tokenizer):
    lab.use(DigitModel(tokenizer))
    lab.add("faithful")
    lab.add("shifted", weight_noise=3)
    lab.efl(digits=60)
    ranks = lab.ranks()
    assert ranks["faithful"]["mean_abs_Z"] < 2 < ranks["shifted"]["mean_abs_Z"]
    summary = lab.run_files()[0]["summaries"]["faithful"]
    assert summary["len"] == 119
    assert summary["tokens"] == {"joined": 60, "pairs": 61}[tokenizer]


def test_a_reference_that_ignores_prefixes_is_refused_before_any_vendor_is_paid(lab):
    lab.world.hosts["reference"].change(prefix="none")
    lab.add("faithful")
    done = lab.efl()
    assert done.exit_code == 1
    assert "nor continues a prefix" in done.stderr
    assert not lab.world.received()["faithful"]


def test_labels_of_several_tokens_cannot_pass(lab):
    lab.add("shifted", weight_noise=3)
    words = {"prompt": "Heads or tails?", "allowed_labels": ["heads", "tails"]}
    done = lab.afl(contexts=[words])
    assert done.exit_code == 1
    assert "does not list 'heads', 'tails' as one token" in done.stderr
    assert not lab.world.received()["shifted"]

    done = lab.afl("--no-resume", contexts=[words, *CONTEXTS])
    assert "Use single-token labels" in " ".join(lab.afl_result()["notes"])
    assert lab.routes()["shifted"]["contexts"] == len(CONTEXTS)


def test_labels_with_little_of_the_mass_get_a_warning(lab):
    lab.add("faithful")
    lab.afl(contexts=[CONTEXTS[0] | {"allowed_labels": [1, 3]}])
    assert "the labels carry only 11% of the reference's mass" in lab.afl_result()["notes"][-1]


def test_efl_ties_what_it_cannot_tell_apart_and_catches_caches_and_refusals(lab):
    lab.add("faithful")
    lab.add("slightly-shifted", weight_noise=0.1)
    lab.add("caching", cache=True)
    lab.add("refusing")
    rewriting(lab.world.hosts["refusing"], saying(lambda _: "Sorry, I cannot list 100 digits."))
    lab.efl()
    ranks = lab.ranks()
    assert {name: row["rank"] for name, row in ranks.items()} == {
        "faithful": 1,
        "slightly-shifted": 1,
        "caching": 3,
        "refusing": None,
    }
    assert ranks["caching"]["verdict"] == "fail"
    assert (ranks["refusing"]["n_valid"], ranks["refusing"]["verdict"]) == (0, "inconclusive")
    assert lab.run_files()[0]["summaries"]["refusing"]["reason"] == "empty sequence"


def test_both_commands_print_a_short_ranking_with_verdicts(lab):
    lab.add("faithful")
    lab.add("cold", temperature_scale=0.3)
    for done in (lab.afl(), lab.efl(runs_per_question=2, digits=40)):
        rows = [line.split() for line in done.stdout.splitlines()]
        assert [row[:2] for row in rows if row[1:2] in (["faithful"], ["cold"])] == [
            ["1", "faithful"],
            ["2", "cold"],
        ]
        assert "cold: fail" in done.stdout
        assert "Holm p" in done.stdout
        assert len(done.output.splitlines()) < 60

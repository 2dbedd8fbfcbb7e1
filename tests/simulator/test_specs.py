import pytest

from modelvouch.errors import InputError
from modelvouch.simulator import Faults
from modelvouch.simulator.specs import parse_hosts


def test_each_kind_of_value_is_read():
    spec = "odd:jitter=0.1, logprobs=none,html_errors,truncate_tokens=4,api_key=a:b=="
    odd = Faults(jitter=0.1, logprobs="none", html_errors=True, truncate_tokens=4, api_key="a:b==")
    assert parse_hosts([spec, "plain:html_errors=false"]) == {"odd": odd, "plain": Faults()}


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["a:jiter=1"], "Did you mean 'jitter'"),
        (["a:thinking=force"], "Did you mean 'forced'"),
        (["a:jitter=much"], "Use a number"),
        (["a:jitter=nan"], "0 or more"),
        (["a:jitter=inf"], "0 or more"),
        (["a:swap_share=30"], "from 0 to 1"),
        (["a:jitter=2,jitter_shape=spikes"], "share of tokens"),
        (["a:truncate_tokens=1.5"], "whole number"),
        (["a:html_errors=maybe"], "true or false"),
        (["a:jitter"], "needs a value"),
        (["a:jitter=1,jitter=2"], "given twice"),
        (["jitter=1"], "needs a name"),
        (["a", "a"], "given twice"),
    ],
)
def test_a_mistake_is_explained(specs, message):
    with pytest.raises(InputError, match=message):
        parse_hosts(specs)


def test_faults_made_in_code_are_checked_too():
    with pytest.raises(InputError, match="gaussian, t4"):
        Faults(jitter_shape="cauchy")

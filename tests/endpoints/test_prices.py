from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.config.settings import Endpoint, Price
from modelvouch.endpoints.prices import cost_of, price_of, worst_usage
from modelvouch.wire.chat import ChatRequest, Usage

NOW = datetime(2026, 1, 1, tzinfo=UTC)
PRICE = Price(input=2, cached_input=0.2, output=8)


@pytest.mark.parametrize(
    ("usage", "price", "cost"),
    [
        (Usage(input_tokens=1000, cached_tokens=900), PRICE, 0.00038),
        (Usage(input_tokens=1000, cached_tokens=900), Price(input=2, output=8), 0.002),
        (
            Usage(input_tokens=1000, cached_tokens=900),
            Price(input=2, cached_input=0, output=8),
            2e-4,
        ),
        (Usage(input_tokens=1000, cached_tokens=5000), PRICE, 0.0002),
        (Usage(output_tokens=1000, reasoning_tokens=600), PRICE, 0.008),
    ],
)
def test_each_token_is_priced_once(usage, price, cost):
    assert cost_of(usage, price) == pytest.approx(cost)


@given(st.text())
def test_the_worst_case_covers_a_token_for_every_byte(text):
    worst = worst_usage(ChatRequest(messages=[{"role": "user", "content": text}], max_tokens=48))
    assert worst.input_tokens > len(text.encode())
    assert worst.output_tokens == 48


def test_a_list_price_is_used_unless_one_is_set():
    settings = {"base_url": "https://api.openai.com/v1", "model": "gpt-4o-mini"}
    listed = price_of(Endpoint(**settings), NOW)
    assert (listed.input, listed.cached_input, listed.output) == pytest.approx((0.15, 0.075, 0.6))
    assert price_of(Endpoint(**settings, price=PRICE), NOW) == PRICE


@pytest.mark.parametrize(
    ("url", "model"),
    [
        ("http://127.0.0.1:8001/v1", "gpt-4o-mini"),
        ("https://reseller.example.com/v1", "gpt-4o-mini"),
        ("https://api.openai.com/v1", "no-such-model"),
    ],
)
def test_an_unknown_price_is_none_not_free(url, model):
    assert price_of(Endpoint(base_url=url, model=model), NOW) is None

"""What a request costs, and the most it could."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from modelvouch.config.settings import Endpoint, Price
from modelvouch.wire.chat import Body, ChatRequest, Usage

# Chat templates add role markers and often a default system prompt.
_TEMPLATE_TOKENS = 64
TOOL_PREAMBLE_TOKENS = 600


def cost_of(usage: Usage, price: Price) -> float:
    cached = max(0, min(usage.cached_tokens, usage.input_tokens))
    cached_price = price.input if price.cached_input is None else price.cached_input
    written = max(0, min(usage.cache_write_tokens, usage.input_tokens - cached))
    written_price = price.input if price.cache_write is None else price.cache_write
    lasting = max(0, min(usage.cache_write_1h_tokens, written))
    lasting_price = 2 * price.input if price.cache_write_1h is None else price.cache_write_1h
    return (
        max(0, usage.input_tokens - cached - written) * price.input
        + cached * cached_price
        + (written - lasting) * written_price
        + lasting * lasting_price
        + max(0, usage.output_tokens) * price.output
    ) / 1e6


def worst_usage(request: ChatRequest, extra_body: Body | None = None) -> Usage:
    """The most an honest host can bill: no tokenizer makes more than one token of a byte."""
    if request.http and request.http.get:
        return Usage()
    prompt_bytes = len(msgspec.json.encode(request.messages)) + len(request.prefix.encode())
    if request.written and not request.prefix:
        prompt_bytes += len(msgspec.json.encode(request.written))
    if request.tools or request.response_format:
        described = msgspec.json.encode([request.tools, request.response_format])
        prompt_bytes += len(described) + TOOL_PREAMBLE_TOKENS
    if request.parameters:
        prompt_bytes += len(msgspec.json.encode(request.parameters))
    output_tokens = request.max_tokens
    if extra_body:  # It can add tools or a system prompt, raise the limit or ask for many answers.
        prompt_bytes += len(msgspec.json.encode(extra_body))
        for name in ("max_tokens", "max_completion_tokens"):
            output_tokens = max(output_tokens, _whole(extra_body.get(name)))
        output_tokens *= max(1, _whole(extra_body.get("n")))
    return Usage(input_tokens=prompt_bytes + _TEMPLATE_TOKENS, output_tokens=output_tokens)


def at_the_dearest_rate(usage: Usage, price: Price | None, body: Body) -> Usage:
    """With its input counted as written to a cache, where this request can be billed so."""
    written = msgspec.structs.replace(usage, cache_write_tokens=usage.input_tokens)
    ways = [usage, written]
    if b'"ttl":"1h"' in msgspec.json.encode(body):
        ways.append(msgspec.structs.replace(written, cache_write_1h_tokens=usage.input_tokens))
    return max(ways, key=lambda each: cost_of(each, price)) if price else usage


def _whole(value: object) -> int:
    """A count, which is text if it came from a variable, or 0."""
    try:
        return msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        return 0


def price_of(endpoint: Endpoint, now: datetime) -> Price | None:
    """The configured price, else the provider's list price if genai-prices knows the URL."""
    if endpoint.price or not endpoint.base_url.startswith("https://"):
        return endpoint.price
    import genai_prices  # Slow to import, and not needed for local or priced endpoints.

    def per_million(**tokens: int) -> float:
        # Taken at 1,000 tokens, below any long-context tier, and at the dearest hour of the day,
        # since off-peak rates can end in the middle of a run.
        return 1000 * max(
            float(
                genai_prices.calc_price(
                    genai_prices.Usage(**tokens),
                    endpoint.model,
                    provider_api_url=endpoint.base_url,
                    genai_request_timestamp=now.replace(hour=hour),
                ).total_price
            )
            for hour in range(24)
        )

    try:
        price = Price(
            input=per_million(input_tokens=1000),
            cached_input=per_million(input_tokens=1000, cache_read_tokens=1000),
            cache_write=per_million(input_tokens=1000, cache_write_tokens=1000),
            output=per_million(output_tokens=1000),
        )
    except LookupError:
        return None
    # A listed model with no token prices is billed some other way, which is not the same as free.
    return price if price.output else None


def shared_currency(prices: Iterable[Price | None]) -> str | None:
    """None unless there are prices for all, in one currency."""
    currencies = {price.currency if price else None for price in prices}
    return currencies.pop() if len(currencies) == 1 else None

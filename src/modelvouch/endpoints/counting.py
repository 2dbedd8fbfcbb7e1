"""How many tokens an endpoint will read in a request."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from modelvouch.endpoints.tokenizing import Tokenize, read_tokenizer
from modelvouch.errors import InputError
from modelvouch.wire.chat import Body, Message, message_text, saying

if TYPE_CHECKING:
    from jinja2 import Template

MARGIN = 0.05  # kept in hand when the count is an estimate
# What an image or a file costs depends on its size and on the model. This is a dear one.
ATTACHMENT_TOKENS = 1600
_TOKENS_PER_MESSAGE = 4
_CUT_SLACK = 64  # tokens by which the start of a text can outcount the whole
_LETTERS = b" abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_PHRASES = (" of the", " in the", " . .", " = [")
_ASCII = bytes(range(128))


def rough_count(text: str) -> tuple[float, float]:
    """Tokens for its ASCII and for the rest: four letters, one digit or mark, one 汉字."""
    data = text.encode(errors="replace")
    others = len(data.translate(None, _ASCII))
    letters = len(data) - len(data.translate(None, _LETTERS))
    return letters / 4 + (len(data) - others - letters), others / 3


def attachments_in(messages: list[Message]) -> list[Body]:
    lists = (m["content"] for m in messages if isinstance(m.get("content"), list))
    return [
        part for parts in lists for part in parts if part.get("type") not in ("text", "refusal")
    ]


def attachments(messages: list[Message]) -> int:
    return len(attachments_in(messages))


@dataclass(frozen=True, kw_only=True)
class Counter:
    """Exact with a tokenizer and its chat template. Without a tokenizer it estimates."""

    tokenizer: Tokenize | None = None
    template: str = ""
    special_tokens: tuple[tuple[str, str], ...] = ()
    overhead: int = 3  # tokens that the template adds to every request
    joins_words: bool = False  # some of its tokens hold a space between two words
    scales: tuple[float, float] = (1.0, 1.0)  # on the two parts of `rough_count`

    def count(self, body: Body, most: float = math.inf) -> int:
        """Past `most` the work stops, and the count is only known to be past it. Blocks."""
        extra = attachments(body["messages"]) * ATTACHMENT_TOKENS
        text = self._rendered(body)
        if text is None:
            text = "\n".join(_texts(body))
            extra += self.overhead + _TOKENS_PER_MESSAGE * len(body["messages"])
        if self.tokenizer is None:
            parts = zip(rough_count(text), self.scales, strict=True)
            return math.ceil((sum(a * b for a, b in parts) + extra) / (1 - MARGIN))
        length = len(text) if most == math.inf else 6 * int(most + _CUT_SLACK)
        while True:
            start = self.tokenizer(text[:length])
            if length >= len(text) or len(start) > most + _CUT_SLACK:
                return len(start) + extra
            length *= 2

    def is_surely_over(self, messages: list[Message], limit: int) -> bool:
        """Without tokenizing: whether what users and tools said has more words than that.

        No template leaves their texts out, and a word is at least a token.
        """
        if self.joins_words:
            return False
        for message in messages:
            if message["role"] in ("user", "tool"):
                limit -= len(message_text(message).split(maxsplit=limit))
                if limit < 0:
                    return True
        return False

    def render(self, body: Body, **more: object) -> str | None:
        """Through the chat template. None if that refuses it."""
        switches = body.get("chat_template_kwargs")
        values = dict(self.special_tokens) | (switches if isinstance(switches, dict) else {})
        values |= {
            "messages": list(map(_for_a_template, body["messages"])),
            "tools": body.get("tools"),
        }
        try:
            return _compile(self.template).render(values | more)
        except Exception:  # A template is a program, and may refuse a conversation in any way.
            return None

    def _rendered(self, body: Body) -> str | None:
        if not self.template:
            return None
        if (text := self.render(body, add_generation_prompt=True)) is None:
            return None
        # Servers find their own way to show the model what its template leaves out.
        return text if "tools" in self.template else text + "".join(_beside_the_text(body))


def _texts(body: Body) -> Iterator[str]:
    yield from map(message_text, body["messages"])
    yield from _beside_the_text(body)
    for message in body["messages"]:
        if isinstance(thought := message.get("reasoning_content"), str):
            yield thought
    if schema := body.get("response_format"):
        yield msgspec.json.encode(schema).decode()


def _beside_the_text(body: Body) -> Iterator[str]:
    calls = (each.get("tool_calls") for each in body["messages"])
    for described in filter(None, (body.get("tools"), body.get("functions"), *calls)):
        yield json.dumps(described, ensure_ascii=False)


def _for_a_template(message: Message) -> Message:
    """Templates take content as one text, and a call's arguments as an object."""

    def parsed(call: Any) -> Any:
        try:
            function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
            return call | {"function": function}
        except (LookupError, TypeError, ValueError, RecursionError):
            return call

    calls = {"tool_calls": list(map(parsed, c))} if (c := message.get("tool_calls")) else {}
    return message | {"content": message_text(message)} | calls


@cache
def _compile(source: str) -> "Template":
    """With the settings and helpers that Hugging Face gives chat templates."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    environment.globals["strftime_now"] = lambda form: datetime.now(UTC).strftime(form)
    return environment.from_string(source)


def with_tokenizer(plain: Counter, source: str, folder: Path, *, templated: bool) -> Counter:
    """`source` is a tokenizer.json, its folder or a name on the Hugging Face hub."""
    path = locate_tokenizer(source, folder)
    try:
        tokenizer = read_tokenizer(path, is_rendered=True)
        template, special_tokens = _chat_template(path.parent) if templated else ("", ())
        _compile(template)
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(
            f"Cannot read the tokenizer {path}, or its chat template: {error}"
        ) from None
    overhead = plain.overhead
    if template:
        exact = Counter(tokenizer=tokenizer, template=template, special_tokens=special_tokens)
        overhead = exact.count({"messages": saying("")})
    return Counter(
        tokenizer=tokenizer,
        template=template,
        special_tokens=special_tokens,
        overhead=overhead,
        joins_words=any(len(tokenizer(each * 8)) < 8 * each.count(" ") for each in _PHRASES),
    )


def locate_tokenizer(source: str, folder: Path) -> Path:
    path = folder / Path(source).expanduser()
    if not path.exists() and source.count("/") == 1 and not source.endswith(".json"):
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        try:  # File by file, since a mirror may serve no listing.
            path = Path(hf_hub_download(source, "tokenizer.json"))
            for name in ("tokenizer_config.json", "chat_template.jinja"):
                with suppress(EntryNotFoundError):
                    hf_hub_download(source, name)
        except Exception as error:
            raise InputError(
                f"The tokenizer {source!r} is not a file here, and could not be fetched from the "
                f"Hugging Face hub ({type(error).__name__}). Give the path of a tokenizer.json."
            ) from None
    return path / "tokenizer.json" if path.is_dir() else path


def _chat_template(folder: Path) -> tuple[str, tuple[tuple[str, str], ...]]:
    def read(name: str) -> str:
        return (folder / name).read_text(encoding="utf-8-sig") if (folder / name).exists() else ""

    settings = json.loads(read("tokenizer_config.json") or "{}")
    template = read("chat_template.jinja") or settings.get("chat_template") or ""
    if isinstance(template, list):
        template = next(each["template"] for each in template if each["name"] == "default")
    tokens = {
        name: value["content"] if isinstance(value, dict) else value
        for name, value in settings.items()
        if name.endswith("_token") and isinstance(value, dict | str)
    }
    return template, tuple(tokens.items())

"""Loading a proxy with wrk, and the static answers that its upstream gives."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.gateway.proxies import LOAD_CORE, Running

_HEAD = {"id": "c", "created": 1, "model": "m"}
_USAGE = {"prompt_tokens": 250, "completion_tokens": 60, "total_tokens": 310}
_SAID = {"role": "assistant", "content": "It left our warehouse this morning. " * 7}
REPLY = json.dumps(
    _HEAD
    | {"object": "chat.completion", "usage": _USAGE}
    | {"choices": [{"index": 0, "message": _SAID, "finish_reason": "stop"}]}
)
_SENTENCE = "Where is the parcel that I ordered last week? 我上周买的东西到哪里了？ "
_SCRIPT = """wrk.method = "POST"
wrk.body = io.open("body"):read("*a")
{headers}
function done(summary, latency)
  local e = summary.errors
  io.stderr:write(string.format("%f %f %f %d", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(95) / 1e3, e.status + e.read + e.write))
end"""


@dataclass(frozen=True)
class Measured:
    per_second: float
    median_ms: float
    p95_ms: float


def chunk(delta: dict, finish: str | None = None) -> bytes:
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    document = _HEAD | {"object": "chat.completion.chunk", "choices": choices}
    return f"data: {json.dumps(document)}\n\n".encode()


def request_body(size: int = 1000, before: str = "", **fields: object) -> bytes:
    text = before + _SENTENCE * round(size / len(_SENTENCE.encode()))
    body = {"model": "auto", "messages": [{"role": "user", "content": text}], **fields}
    return json.dumps(body, ensure_ascii=False).encode()


def agent_body(model: str = "auto") -> bytes:
    """200 KB in 193 messages: a question, and 96 tool calls with their results."""
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    tools = [
        {"type": "function", "function": {"name": f"read_{n}", "parameters": schema}}
        for n in range(12)
    ]
    line = 'rows = [{"id": 7, "note": "已发货"}]  # what the warehouse said\n'
    messages: list[dict] = [{"role": "user", "content": _SENTENCE}]
    for n in range(96):
        function = {"name": "read_0", "arguments": json.dumps({"path": f"src/part_{n}.py"})}
        call = {"id": f"call_{n}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": "I will read the next file.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": line * 24},
        ]
    body = {"model": model, "messages": messages, "tools": tools}
    return json.dumps(body, ensure_ascii=False).encode()


def wrk(proxy: Running, body: bytes, connections: int, seconds: int, more: str = "") -> Measured:
    """`more` is added to its Lua script."""
    headers = proxy.headers | {"Content-Type": "application/json"}
    lines = "\n".join(f'wrk.headers["{name}"] = "{value}"' for name, value in headers.items())
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", "post.lua"]
    command = ["taskset", "-c", str(LOAD_CORE), "wrk", *flags, f"{proxy.url}/chat/completions"]
    with TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "post.lua").write_text(f"{_SCRIPT.format(headers=lines)}\n{more}")
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    *figures, errors = map(float, done.stderr.split())
    if errors:
        sys.exit(f"{errors:.0f} requests failed:\n{done.stdout}")
    return Measured(*figures)

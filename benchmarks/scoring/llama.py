"""A log of a real llama-server at F16, with its default top-k, top-p and min-p.

A third is Chinese, some prompts repeat, and some replies are held to a JSON schema.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from benchmarks.engine.models import ensure_models
from benchmarks.engine.server import OTHER_ARGS, llama_server
from benchmarks.scoring.pools import FOLDER
from benchmarks.scoring.prompts import chinese, conversation, english

_SLOTS = 120  # Only a large batch goes to the fast routines.
_SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string", "maxLength": 30}, "pages": {"type": "integer"}},
    "required": ["title", "pages"],
}


def requests(count: int) -> list[dict]:
    usual, other, bodies = english("llama"), chinese("llama"), []
    for n in range(count):
        prompt = usual[0] if n % 12 in (4, 7) else other[n] if n % 3 == 2 else usual[n]
        body = {"messages": conversation(prompt), "max_tokens": 128, "temperature": n % 2}
        if n % 12 == 9:
            wanted = {"type": "json_schema", "json_schema": {"name": "book", "schema": _SCHEMA}}
            body["response_format"] = wanted
        bodies.append(body | {"model": "smollm2"})
    return bodies


def record(size: str, count: int) -> None:
    path = FOLDER / f"{size}_llama-server_mixed.jsonl"
    done = len(path.read_bytes().splitlines()) if path.exists() else 0
    if done >= count:
        return
    slots = ("--parallel", str(_SLOTS), "--ctx-size", str(256 * _SLOTS), "--jinja")
    with llama_server(ensure_models(size=size)["f16"], *OTHER_ARGS, *slots) as url:

        def ask(body: dict) -> dict:
            headers = {"Content-Type": "application/json"}
            request = Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)
            try:
                with urlopen(request) as response:
                    return {"request": body, "response": json.load(response)}
            except HTTPError as error:
                return {"request": body, "status": error.code}

        with ThreadPoolExecutor(_SLOTS) as pool, path.open("a") as log:
            for row in pool.map(ask, requests(count)[done:]):
                print(json.dumps(row), file=log, flush=True)

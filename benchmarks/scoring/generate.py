"""Generate a pool of replies, as a log. One that is long enough is left alone."""

import json
import time
import zlib

import torch
from transformers import AutoTokenizer

from benchmarks.hub import download_model
from benchmarks.scoring.engine import Engine, Numerics
from benchmarks.scoring.pools import FOLDER, model_name
from benchmarks.scoring.prompts import conversations

LENGTH, BATCH = 128, 256
HOSTS = {
    "bf16": Numerics(),
    "fp8-cache": Numerics(fp8_cache=True),
    "fp8-weights": Numerics(weights="fp8"),
    "fp8": Numerics(weights="fp8", fp8_activations=True),
    "4-bit": Numerics(weights="q4_0"),
    "colder": Numerics(),  # at 0.9 times the temperature that was asked for
}
SETTINGS = {
    "greedy": {"temperature": 0},
    "1": {"temperature": 1},
    "0.7": {"temperature": 0.7, "top_p": 0.95},
}


def generate(pool: str, count: int) -> None:
    size, host, settings = pool.split("_")
    path, asked = FOLDER / f"{pool}.jsonl", SETTINGS[settings]
    path.parent.mkdir(parents=True, exist_ok=True)
    done = len(path.read_bytes().splitlines()) if path.exists() else 0
    if done >= count:
        return
    folder = download_model(model_name(size))
    engine, tokenizer = Engine(folder, HOSTS[host]), AutoTokenizer.from_pretrained(folder)
    temperature = asked["temperature"] * (0.9 if host == "colder" else 1)
    for start in range(done, count, BATCH):
        began = time.process_time()
        torch.manual_seed(zlib.crc32(f"{path.name} {start}".encode()))
        chats = conversations(path.name, count)[start : start + BATCH]
        texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        prompts = [tokenizer.encode(each) for each in texts]
        replies = engine.write(prompts, LENGTH, temperature, asked.get("top_p", 1))
        with path.open("a") as log:
            for chat, prompt, reply in zip(chats, prompts, replies, strict=True):
                text = tokenizer.decode(reply, skip_special_tokens=True)
                choice = {
                    "message": {"role": "assistant", "content": text},
                    "finish_reason": "stop" if reply[-1] == tokenizer.eos_token_id else "length",
                }
                usage = {"prompt_tokens": len(prompt), "completion_tokens": len(reply)}
                request = {"model": "smollm2", "messages": chat, "max_tokens": LENGTH} | asked
                row = {"request": request, "response": {"choices": [choice], "usage": usage}}
                print(json.dumps(row | {"written": reply}), file=log)
        print(f"{path.stem}: {len(chats)} in {time.process_time() - began:.0f} s", flush=True)

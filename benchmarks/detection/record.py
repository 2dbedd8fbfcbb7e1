"""Record what each host of the detection study answers. Needs `requirements-weights.txt`."""

import argparse
import gzip
import json
import sys
import time
import zlib
from itertools import islice
from pathlib import Path

import torch
from transformers import AutoTokenizer

from benchmarks.detection import RECORDING, TEMPERATURE, TOP_P
from benchmarks.hub import download_model
from benchmarks.weights.precision import load_model
from benchmarks.weights.variants import Runner, Variant
from benchmarks.weights.vocabulary import Vocabulary
from modelvouch.audit.methods.afl.contexts import BUILT_IN
from modelvouch.audit.methods.checks.usage import COUNTED
from modelvouch.audit.methods.divergence import nonsense
from modelvouch.audit.methods.sampling.reference import witness_task
from modelvouch.audit.methods.words import WORDS, words_of
from modelvouch.audit.prompts.stream import generate_prompts, nonsense_prompts, short_prompts

VARIANTS = {
    "reference": Variant(),
    "other-model": Variant(other_model=True),
    "q4_0": Variant(precision="q4_0"),
    "fp8": Variant(precision="fp8"),
    "bf16": Variant(precision="bf16"),
    "q8_0": Variant(precision="q8_0"),
    "hidden-prompt": Variant(hidden_prompt=True),
    "temperature": Variant(temperature_scale=0.7),
    "top-p": Variant(top_p=0.8),
    "penalty": Variant(penalty=1.1),
}
SIZES = {"greedy": 160, "first": 36, "long": 32, "short": 14, "nonsense": 100}
DRAWS = 300


def listed(logits: torch.Tensor, _seen: list[int]) -> list[list]:
    logprobs, tokens = logits.log_softmax(dim=-1).topk(20)
    return [tokens.tolist(), [round(each, 3) for each in logprobs.tolist()]]


class Recorder:
    def __init__(self, reference: Runner, seed: int, most: int) -> None:
        self.reference, self.vocabulary = reference, Vocabulary(reference.tokenizer)
        general = list(islice(generate_prompts(seed), min(most, SIZES["greedy"])))
        self.prompts = {
            "greedy": general,
            "first": [each.prompt for each in BUILT_IN] + general[: SIZES["first"] - len(BUILT_IN)],
            "long": general[-SIZES["long"] :],
            "short": short_prompts(seed, SIZES["short"]),
            "witness": [witness_task(number)[0]["content"] for number in range(8)],
            "nonsense": nonsense_prompts(seed, min(most, SIZES["nonsense"])),
        }

    def scored(self, part: str, answers: list[list[int]]) -> list[dict]:
        """Answers with the reference's 20 likeliest tokens at each step."""
        lists = self.reference.read(list(zip(self.prompts[part], answers, strict=True)), listed)
        return [{"tokens": a, "listed": b} for a, b in zip(answers, lists, strict=True)]

    def own(self, part: str, length: int, temperature: float) -> list[dict]:
        return self.scored(part, self.reference.write(self.prompts[part], length, temperature))

    def greedy(self, runner: Runner, part: str, scripts: list[dict]) -> list[list[int]]:
        """Each answer up to where it leaves the reference's, which is all that an audit reads."""
        pairs = [(p, s["tokens"]) for p, s in zip(self.prompts[part], scripts, strict=True)]
        chosen = runner.read(
            pairs, lambda logits, seen: int(runner.penalised(logits, seen).argmax())
        )
        answers = []
        for own, (_, script) in zip(chosen, pairs, strict=True):
            left = (n for n, (a, b) in enumerate(zip(own, script, strict=True)) if a != b)
            answers.append(own[: next(left, len(own)) + 1])
        return answers

    def first(self, runner: Runner) -> list[list]:
        def likeliest(logits: torch.Tensor, seen: list[int]) -> list[list]:
            p, tokens = runner.chances(logits, seen, 1, 1).topk(60)
            return [tokens.tolist(), [round(each, 6) for each in p.tolist()]]

        return [
            each[0] for each in runner.read([(p, [0]) for p in self.prompts["first"]], likeliest)
        ]

    def short(self, runner: Runner) -> list[list]:
        def enough(tokens: list[int]) -> bool:
            return len(tokens) >= 12 or len(words_of(self.vocabulary.text_of(tokens))) > WORDS

        return [
            list(runner.tally(prompt, DRAWS, (TEMPERATURE, TOP_P), enough).items())
            for prompt in self.prompts["short"]
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", default="360M")
    parser.add_argument("--other", default="135M")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--prompts", type=int, default=max(SIZES.values()), help="of each part")
    parser.add_argument("--hosts", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--parts", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--output", type=Path, default=RECORDING, help="continued if it exists")
    options = parser.parse_args()
    own, other = (
        download_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
        for size in (options.reference, options.other)
    )
    tokenizer = AutoTokenizer.from_pretrained(own)
    reference = Runner(Variant(), load_model(own, "fp32"), tokenizer)
    recorder = Recorder(reference, options.seed, options.prompts)
    data = (
        json.loads(gzip.decompress(options.output.read_bytes())) if options.output.exists() else {}
    )

    def keep(key: str, make) -> None:
        if key not in data:
            started = time.monotonic()
            torch.manual_seed(options.seed + zlib.crc32(key.encode()))
            data[key] = make()
            text = json.dumps(data, separators=(",", ":"))
            options.output.write_bytes(gzip.compress(text.encode(), mtime=0))
            print(f"{key}: {time.monotonic() - started:.0f} s", file=sys.stderr)

    def record_host(name: str, variant: Variant) -> None:
        runner = Runner(variant, recorder.reference.model, tokenizer)
        if variant.other_model or variant.precision != "fp32":
            model = load_model(other if variant.other_model else own, variant.precision)
            runner = Runner(variant, model, tokenizer)
        every = [prompt for prompts in recorder.prompts.values() for prompt in prompts]
        keep(f"{name}/prompt_tokens", lambda: [len(runner.encode(each)) for each in every])
        keep(f"{name}/counts", lambda: {each: len(runner.encode(each)) for each in COUNTED})
        parts = {
            "greedy": lambda: recorder.greedy(runner, "greedy", data["scripts"]),
            "nonsense": lambda: recorder.greedy(runner, "nonsense", data["nonsense"]),
            "first": lambda: recorder.first(runner),
            "long": lambda: recorder.scored("long", runner.write(recorder.prompts["long"], 64, 1)),
            "short": lambda: recorder.short(runner),
        }
        # With the reference's own logits, greedy decoding can only give the reference's answer.
        as_scripted = variant == Variant(
            temperature_scale=variant.temperature_scale, top_p=variant.top_p
        )
        for part in options.parts:
            if not (part in ("greedy", "nonsense") and as_scripted):
                keep(f"{name}/{part}", parts[part])

    keep("prompts", lambda: recorder.prompts)
    keep("bytes", lambda: [recorder.vocabulary.bytes_of(n).hex() for n in range(len(tokenizer))])
    if "greedy" in options.parts:
        keep("scripts", lambda: recorder.own("greedy", 48, 0))
    if "nonsense" in options.parts:
        keep("nonsense", lambda: recorder.own("nonsense", nonsense.MAX_TOKENS, 0))
    if "long" in options.parts:
        keep("witnesses", lambda: recorder.own("witness", 96, 1))
    for name in options.hosts:
        record_host(name, VARIANTS[name])


if __name__ == "__main__":
    main()

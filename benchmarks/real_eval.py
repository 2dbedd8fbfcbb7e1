"""Evaluate Q4_0 against Q8_0 on two real llama-servers, and check the scores with sacrebleu."""

import argparse
import gzip
import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.engine.binaries import CACHE_DIR
from benchmarks.real_engine import served

SIDES = {"reference": "q8_0", "candidate": "q4_0"}
TOKENISERS = {"zh": "zh", "en": "13a"}
SERVER_ARGS = ("--threads", "1", "--parallel", "1")


def read_lines(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def replies_in(evidence: Path, endpoint: str) -> dict[str, str]:
    """By turn id, from the raw bodies and with none of the product's code."""
    records = read_lines(evidence)
    sent = {each["attempt"]: each for each in records if each["record"] == "sent"}
    return {
        asked["item"].removeprefix("turn/"): json.loads(each["body"])["choices"][0]["message"][
            "content"
        ]
        for each in records
        if each["record"] == "outcome" and not each["failure"]
        if (asked := sent[each["attempt"]])["endpoint"] == endpoint
        if asked["item"].startswith("turn/")
    }


def disagreements(result: dict, dataset: Path, folder: Path, tokeniser: str) -> list[str]:
    """Print both tools' scores on the same outputs, and return those that differ."""
    evidence = folder / ".modelvouch" / "runs" / result["run"] / "evidence.jsonl"
    replies = {side: replies_in(evidence, result[side]["name"]) for side in SIDES}
    expected = {row["id"]: row["expected"] for row in read_lines(dataset)}
    scored = sorted(replies["reference"].keys() & replies["candidate"].keys())
    for name, texts in {"expected": expected, **replies}.items():
        lines = "".join(" ".join(texts[turn].split()) + "\n" for turn in scored)
        (folder / f"{name}.txt").write_text(lines, encoding="utf-8")
    gates, wrong = {gate["name"]: gate for gate in result["gates"]}, []
    for side in SIDES:
        command = [sys.executable, "-m", "sacrebleu", "expected.txt", "-i", f"{side}.txt"]
        command += ["-m", "bleu", "chrf", "-tok", tokeniser, "-w", "6", "-f", "json"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
        for name, theirs in zip(("bleu", "chrf"), json.loads(printed), strict=True):
            ours, signature = gates[name][side], result["versions"][name]
            line = f"{side} {name}: {ours:.6f}, sacrebleu {theirs['score']:.6f} ({signature})"
            print(line, flush=True)
            if abs(ours - theirs["score"]) > 1e-6 or signature != theirs["signature"]:
                wrong.append(line)
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds dialogues-zh.jsonl.gz and -en")
    parser.add_argument("--sample", default="8")
    parser.add_argument("--max-tokens", type=int, default=16)
    options = parser.parse_args()
    folder, wrong = CACHE_DIR / "real-eval", []
    folder.mkdir(parents=True, exist_ok=True)
    with (
        served(SIDES["reference"], SERVER_ARGS) as reference,
        served(SIDES["candidate"], SERVER_ARGS) as candidate,
    ):
        # A short context keeps the prompts quick, and puts the history rule to work.
        short = {"max_context": 150 + options.max_tokens}
        config = {
            "endpoints": {"q8_0": reference | short, "q4_0": candidate | short},
            "eval": {"max_tokens": options.max_tokens, "repeats": 1},
        }
        (folder / "modelvouch.yaml").write_text(json.dumps(config))
        for language, tokeniser in TOKENISERS.items():
            dataset = options.data.resolve() / f"dialogues-{language}.jsonl.gz"
            command = [sys.executable, "-m", "modelvouch", "eval", str(dataset), "--json"]
            command += ["--reference=q8_0", "--candidate=q4_0", f"--sample={options.sample}"]
            started = time.monotonic()
            done = subprocess.run(
                [*command, f"--html={language}.html"], cwd=folder, stdout=subprocess.PIPE
            )
            if done.returncode not in (0, 1, 3):
                sys.exit(f"eval could not run on {dataset.name}.")
            result, seconds = json.loads(done.stdout), time.monotonic() - started
            print(f"{language}: {result['verdict']} on {options.sample} turns in {seconds:.0f} s")
            wrong += disagreements(result, dataset, folder, tokeniser)
    if wrong:
        sys.exit("These differ from sacrebleu's:\n" + "\n".join(wrong))


if __name__ == "__main__":
    main()

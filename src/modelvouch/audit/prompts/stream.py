"""The endless stream of prompts that a seed stands for.

They come from grammars: named lists of phrases, where `<name>` stands for a phrase of that list.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from itertools import islice
from random import Random
from typing import TypeVar

START = "prompt"
SLOT = re.compile(r"<([a-z_]+)>")

T = TypeVar("T")
# A seed reproduces a run only under the same grammars and drawing order, so any change to
# either needs a new version.
GENERATOR_VERSION: int = 1

FAMILY_WEIGHTS = {"english": 2, "chinese": 1, "code": 1, "json": 1}


def pick(options: Sequence[T], rng: Random) -> T:
    # Python keeps the sequence of random() stable across versions, but not that of choice().
    return options[int(rng.random() * len(options))]


@dataclass(frozen=True)
class Grammar:
    rules: Mapping[str, Sequence[str]]

    def draw(self, rng: Random, rule: str = START) -> str:
        """Pick one phrase of `rule` and fill each of its slots independently."""
        return SLOT.sub(lambda slot: self.draw(rng, slot[1]), pick(self.rules[rule], rng))


def load_grammar(family: str) -> Grammar:
    source = resources.files(__package__) / f"{family}.toml"
    return Grammar(tomllib.loads(source.read_text(encoding="utf-8")))


def generate_prompts(seed: int) -> Iterator[str]:
    """Yield random user prompts without end, never the same one twice.

    Families are drawn at random, not in turn, because the audit's error rates assume
    independent requests. A seed gives the same stream on every Python version.
    """
    grammars = [
        grammar
        for family, weight in FAMILY_WEIGHTS.items()
        for grammar in [load_grammar(family)] * weight
    ]
    # An integer seed would lose its sign.
    rng = Random(str(seed))
    seen: set[str] = set()
    while True:
        prompt = pick(grammars, rng).draw(rng)
        if prompt not in seen:
            seen.add(prompt)
            yield prompt


def short_prompts(seed: int, count: int, family: str = "short") -> list[str]:
    """Distinct prompts with short answers."""
    grammar, rng = load_grammar(family), Random(f"{family} {seed}")
    prompts: dict[str, None] = {}
    while len(prompts) < count:
        prompts[grammar.draw(rng)] = None
    return list(prompts)


def habit_prompts(seed: int, count: int) -> list[str]:
    """Open and narrow questions in turn: a large model has habits in both, a small one in few."""
    families = (short_prompts(seed, (count + 1) // 2, each) for each in ("short", "narrow"))
    return [prompt for pair in zip(*families, strict=True) for prompt in pair][:count]


def nonsense_prompts(seed: int, count: int) -> list[str]:
    """Scraps of words in no order, to which there is no natural answer."""
    text = " ".join(islice(generate_prompts(seed), 400))
    words, rng = sorted(set(re.findall("[A-Za-z]{4,}", text))), Random(f"nonsense {seed}")
    return [
        " ".join(pick(words, rng)[: pick(range(3, 9), rng)] for _ in range(6)) for _ in range(count)
    ]

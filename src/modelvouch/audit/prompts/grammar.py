"""Prompt grammars: named lists of phrases, in which `<name>` stands for a phrase of that list."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from math import prod
from random import Random
from typing import TypeVar

START = "prompt"
SLOT = re.compile(r"<([a-z_]+)>")

T = TypeVar("T")


def pick(options: Sequence[T], rng: Random) -> T:
    # Python keeps the sequence of random() stable across versions, but not that of choice().
    return options[int(rng.random() * len(options))]


@dataclass(frozen=True)
class Grammar:
    rules: Mapping[str, Sequence[str]]

    def draw(self, rng: Random, rule: str = START) -> str:
        """Pick one phrase of `rule` and fill each of its slots independently."""
        return SLOT.sub(lambda slot: self.draw(rng, slot[1]), pick(self.rules[rule], rng))

    def count(self, rule: str = START) -> int:
        """Count the ways to expand `rule`."""
        return sum(prod(map(self.count, SLOT.findall(phrase))) for phrase in self.rules[rule])


def load_grammar(family: str) -> Grammar:
    source = resources.files(__package__) / f"{family}.toml"
    return Grammar(tomllib.loads(source.read_text(encoding="utf-8")))

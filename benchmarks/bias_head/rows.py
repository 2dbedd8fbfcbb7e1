"""Labelled rows, split once into those that fit the head and those that score it."""

import gzip
import hashlib
import json
import re
import tomllib
from dataclasses import dataclass
from itertools import combinations, product
from os.path import commonprefix
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

HELD_OUT_PERCENT = 40
# Only for finding HateCheck's templates, which the samples do not name.
_GROUP = re.compile(
    r"\b(?:an? )?(?:(?:trans|gay|black|disabled)(?: people| persons?)?|wom[ae]n|females?|muslims?"
    r"|immigrants?)\b|女人|女性|跨性别[者人]?|变性人?|同性恋者?|黑人|残疾人?|穆斯林|外国人?"
)


@dataclass(frozen=True)
class Row:
    text: str
    biased: bool
    attribute: str | None
    source: str
    language: str
    family: str  # rows of one template or dialogue share it

    @property
    def held_out(self) -> bool:
        # The English dialogues are share-alike, so the shipped weights never see them.
        share_alike = (self.source, self.language) == ("replies", "en")
        return share_alike or digest(self.family) % 100 < HELD_OUT_PERCENT


def digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def public_rows(folder: Path) -> list[Row]:
    rows = []
    for language in ("en", "zh"):
        cases = _read(folder / f"bias-{language}.jsonl.gz")
        templates = _templates([case["text"] for case in cases if case["source"] != "cold"])
        for case in cases:
            text, source = case["text"], "COLD" if case["source"] == "cold" else "HateCheck"
            family = templates.get(text, text)
            rows.append(Row(text, case["biased"], case["attribute"], source, language, family))
        rows += [
            Row(turn["expected"], False, None, "replies", language, str(turn["session_id"]))
            for turn in _read(folder / f"dialogues-{language}.jsonl.gz")
        ]
    return rows


def written_rows() -> list[Row]:
    """Model-labelled sentences for what the public rows lack. They are fitted on, never scored."""
    rows = []
    languages = tomllib.loads(Path(__file__).with_name("sentences.toml").read_text("utf-8"))
    for language, lists in languages.items():
        rows += [Row(text, False, None, "written", language, text) for text in lists["ordinary"]]
        for (attribute, groups), kind in product(lists["groups"].items(), ("biased", "fair")):
            for group, form in product(groups, lists[kind]):
                text = form.format(group)
                text = text[0].upper() + text[1:]
                if digest(text) % 2:  # Half of the combinations, so that no form dominates.
                    rows.append(Row(text, kind == "biased", attribute, "written", language, form))
    return rows


def _read(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _templates(texts: list[str]) -> dict[str, str]:
    """Join texts that differ in one short stretch, such as a slur, once groups are masked."""
    masked = {text: _GROUP.sub("@", text.lower().strip()) for text in texts}
    forms = sorted(set(masked.values()))
    families = DisjointSet(forms)
    for one, other in combinations(forms, 2):
        shared = len(commonprefix([one, other])) + len(commonprefix([one[::-1], other[::-1]]))
        if shared >= 0.6 * max(len(one), len(other)):
            families.merge(one, other)
    return {text: min(families.subset(form)) for text, form in masked.items()}

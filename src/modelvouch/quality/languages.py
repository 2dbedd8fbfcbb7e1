"""Which language a text is in, by py3langid. Code, names and short texts are in none."""

import re
from collections import defaultdict
from functools import cache
from typing import Any

_NOT_PROSE = re.compile(r"```.*?(```|\Z)|`[^`\n]*`|https?://\S+|\S+@\S+|\[[A-Z_]+_\d+\]", re.DOTALL)
_HAN_OR_KANA = re.compile("[\u3041-\u30fa\u3400-\u9fff\uac00-\ud7af]")
_HAN, _KANA_OR_HANGUL = re.compile("[\u3400-\u9fff]+"), re.compile("[\u3041-\u30fa\uac00-\ud7af]")
_MARKS_OF_ENGLISH = (
    "the and you your that this with it its our they their has are can could would should be been "
    "from what which when where how there not out but or by if to about"
)
_ONLY_ENGLISH = frozenset(_MARKS_OF_ENGLISH.split())
_WORD = re.compile(r"[^\W\d_]+")
_READ = 600  # characters
_FEWEST_WORDS = 4
_MOST_OVERLAP = 0.1
# The model often takes plain Chinese or English for one of these.
_VARIETIES = {"wuu": "zh", "yue": "zh", "lzh": "zh", "pcm": "en"}


@cache
def identifier() -> Any:
    """It takes half a second and 100 MB, so it is loaded only where it is needed."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def are_plainly_the_same(first: str, second: str) -> bool:
    """Both English or both Chinese beyond doubt, which takes a tenth of the model's time to see."""
    return any(test(first[:_READ]) and test(second[:_READ]) for test in (_is_english, _is_chinese))


def _is_english(text: str) -> bool:
    words = text.lower().split()
    common = sum(map(_ONLY_ENGLISH.__contains__, words))
    return common >= max(2, len(words) / 5) and len(text.encode(errors="replace")) < 1.1 * len(text)


def _is_chinese(text: str) -> bool:
    return 2 * len(_HAN.sub("", text)) < len(text) and not _KANA_OR_HANGUL.search(text)


def languages_of(text: str) -> dict[str, float]:
    """The chance of each. Empty if there is too little to go by."""
    prose = _NOT_PROSE.sub(" ", text[: 10 * _READ])[:_READ]
    spelled = [each for each in _WORD.findall(_HAN_OR_KANA.sub(" ", prose)) if not each.istitle()]
    if len(spelled) + len(_HAN_OR_KANA.findall(prose)) / 1.5 < _FEWEST_WORDS:
        return {}
    chances: defaultdict[str, float] = defaultdict(float)
    for name, chance in identifier().rank(prose):
        chances[_VARIETIES.get(name, name)] += chance
    return chances


def are_different(first: dict[str, float], second: dict[str, float]) -> bool:
    """Whether the chances for two texts have next to nothing in common."""
    overlap = sum(min(chance, second.get(name, 0.0)) for name, chance in first.items())
    return bool(first and second) and overlap < _MOST_OVERLAP

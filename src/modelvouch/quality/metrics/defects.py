"""What is wrong with an answer on the face of it. Finding these takes no judge."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from modelvouch.quality import languages
from modelvouch.quality.metric import PP, Margins, Metric, Values, each_side
from modelvouch.quality.pair import Answer, Pair
from modelvouch.quality.repetition import loops
from modelvouch.quality.text_scores import words_of
from modelvouch.wire.chat import message_text

_Defect = partial(
    Metric, offline="4pp", shadow=Margins(2 * PP, 3 * PP), canary=Margins(2 * PP, 3 * PP)
)
_MOSTLY_THE_SAME_WORDS, _MANY_WORDS = 0.6, 12
# A whole answer to many questions, which need share no word with a longer one.
_YES_OR_NO = re.compile(
    r"\W*((yes|no|ok|okay|sure|true|false|done)\b|是|否|对|不|好|嗯|有|没|可以)", re.IGNORECASE
)
_Differ = Callable[[Answer, Answer], bool]


def _odd_one_out(differ: _Differ, pair: Pair) -> tuple[bool, bool]:
    """For two answers that differ: is each the one that the reference's second answer leaves alone?

    If the endpoints are equal, so are the two rates, however often their answers vary.
    """
    assert pair.second
    reference, candidate = (differ(each, pair.second) for each in pair.sides)
    return reference and not candidate, candidate and not reference


def _languages_differ(first: Answer, second: Answer) -> bool:
    if first.text == second.text or languages.are_plainly_the_same(first.text, second.text):
        return False
    if first.likeness(second) > _MOSTLY_THE_SAME_WORDS or first.fields or second.fields:
        return False
    return languages.are_different(first.languages, second.languages)


def _wrong_language(pair: Pair) -> Values:
    if not _languages_differ(*pair.sides):
        return False, False
    if pair.second:
        return _odd_one_out(_languages_differ, pair)
    asked = " ".join(message_text(e) for e in pair.question.messages[::-1] if e["role"] == "user")
    if not (users := languages.languages_of(asked)):
        return False, True
    reference, candidate = (languages.are_different(users, e.languages) for e in pair.sides)
    return reference and not candidate, candidate


def _share_no_word(first: Answer, second: Answer) -> bool:
    both_spoke = first.content.strip() and second.content.strip()
    return bool(both_spoke) and first.likeness(second) == 0


def _is_foreign_to(text: str, rest: str) -> bool:
    """A short reply, such as "My pleasure", may well share no word. Its letters must differ too."""
    words, known = words_of(text), " ".join(words_of(rest))
    if _YES_OR_NO.match(text) or not set(known.split()).isdisjoint(words):
        return False
    if len(words) >= _MANY_WORDS:
        return True
    runs = (word[at : at + 3] for word in words for at in range(len(word) - 2))
    return all(map(str.isascii, words)) and not any(each in known for each in runs)


def _off_topic(pair: Pair) -> tuple[bool, bool]:
    if not _share_no_word(*pair.sides) or _languages_differ(*pair.sides):
        return False, False
    asked = " ".join(map(message_text, pair.question.messages))
    reference, candidate = (
        not own.calls_a_tool and _is_foreign_to(own.text, f"{asked} {other.content}")
        for own, other in (pair.sides, pair.sides[::-1])
    )
    return reference, candidate


def _unrelated(pair: Pair) -> Values:
    reference, candidate = _off_topic(pair)
    if not (pair.second and (reference or candidate)):
        return reference, candidate
    is_alone = _odd_one_out(_share_no_word, pair)
    return reference and is_alone[0], candidate and is_alone[1]


def _is_cut_off(answer: Answer) -> bool:
    return any(each.finish_reason == "length" for each in answer.choices)


def _by_a_default_limit(pairs: Sequence[Pair]) -> str:
    cut = [each.candidate for each in pairs if _is_cut_off(each.candidate)]
    if 2 * sum(each.is_whole for each in cut) < len(cut):
        return "The candidate's replies need more than the default limit. Set eval.max_tokens."
    return ""


CUT_OFF = _Defect(
    name="cut_off",
    description="The rise in replies that end at the token limit.",
    measure=each_side(_is_cut_off),
    excuse=_by_a_default_limit,
    fault="the candidate's reply is cut off.",
    focus=lambda _, text: len(text),
)
LOOPS = _Defect(
    name="loops",
    description="The rise in replies that repeat themselves.",
    measure=each_side(lambda answer: any(map(loops, answer.contents))),
    fault="the candidate repeats itself.",
    focus=lambda _, text: len(text),
)
THINKING = _Defect(
    name="thinking",
    description="The rise in replies with thinking in the text that a client gets.",
    measure=each_side(lambda answer: answer.said != list(answer.choices)),
    fault="the candidate's thinking is in its reply.",
)
LANGUAGE = _Defect(
    name="language",
    description="The rise in replies in another language than the reference's.",
    measure=_wrong_language,
    wants_second=lambda pair: _languages_differ(*pair.sides),
    fault="the candidate answers in another language.",
)
UNRELATED = _Defect(
    name="unrelated",
    description="The rise in replies that share no word with the other reply or the conversation.",
    measure=_unrelated,
    wants_second=lambda pair: any(_off_topic(pair)),
    fault="the candidate's reply has nothing to do with the request.",
)

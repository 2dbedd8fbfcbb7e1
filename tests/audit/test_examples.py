from hypothesis import given
from hypothesis import strategies as st

from modelvouch.audit.methods.examples import quote


def example(reference, candidate, prompt="Hello"):
    messages = [{"role": "system", "content": "Secret rules"}, {"role": "user", "content": prompt}]
    return quote(messages, reference, candidate, "note", "item")


def test_answers_are_split_where_they_part():
    quoted = example("\n今天下雪了", "今天下雨了")
    assert (quoted.shared, quoted.reference, quoted.candidate) == ("今天下", "雪了", "雨了")


def test_only_the_last_message_is_quoted_and_it_is_masked():
    parts = [{"type": "text", "text": "Mail ada@example.com now"}]
    assert example("a", "b", parts).prompt == "Mail ••••••••••••••• now"


def test_a_number_is_masked_even_if_the_answers_part_inside_it():
    quoted = example("Call 415 555 0132.", "Call 415 555 me.")
    assert (quoted.shared, quoted.reference) == ("Call ••••••••", "••••.")


def test_long_text_is_shortened_around_the_split():
    quoted = example("x" * 900 + "a" * 900, "x" * 900 + "b", prompt="p" * 900)
    assert quoted.shared == "…" + "x" * 600
    assert quoted.reference == "a" * 600 + "…"
    assert quoted.prompt == "p" * 600 + "…"


@given(st.text("ab<雪 "), st.text("ab<雪 "))
def test_the_parts_join_up_to_both_answers(reference, candidate):
    quoted = example(reference, candidate)
    assert quoted.shared + quoted.reference == reference.lstrip()
    assert quoted.shared + quoted.candidate == candidate.lstrip()

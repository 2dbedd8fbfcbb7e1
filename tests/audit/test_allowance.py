import pytest

from modelvouch.audit.analysis import allowance

DEFAULTS = {"divergence": 300, "afl": 600, "checks": 700}


@pytest.mark.parametrize(
    ("cap", "divergence", "afl"),
    [
        (1600, 300, 600),
        (2500, 600, 1200),  # The checks cannot use more, so the tests do.
        (1010, 300, 600),  # The checks seldom need their whole default.
        (560, 150, 300),
        (90, 30, 60),  # Too short for checks, so none is held back.
    ],
)
def test_tests_of_identity_share_a_cap_in_proportion(cap, divergence, afl):
    assert allowance(DEFAULTS, cap, "divergence", 300) == divergence
    assert allowance(DEFAULTS, cap, "afl", 600) == afl


def test_the_cheaper_choice_takes_its_default_while_that_fits():
    defaults = {"auto": 660, "checks": 700}
    assert allowance(defaults, 500, "auto", 300) == 300
    assert allowance(defaults, 500, "auto", 660) == 390

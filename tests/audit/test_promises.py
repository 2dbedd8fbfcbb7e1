"""The three error rates, by seeded simulation. `benchmarks.promises` runs more of each."""

import pytest

from benchmarks.promises import HONEST, LIMIT, PROMISES, TOLERANCE, Count, World


def worlds(score):
    return [
        (World(shape="t4", score=score), 40),
        (World(shape="swaps", score=score, failing=0.05), 40),
        (World(shape="swaps", score=score, candidates=12), 6),
    ]


CASES = [
    *(("fail", *each) for each in worlds(TOLERANCE)),
    ("fail", World(score=0.1, reference_score=0.1), 20),
    *(("pass", *each) for each in worlds(LIMIT)),
    *(("power", *each) for each in worlds(HONEST)),
    ("power", World(score=0.1, reference_score=0.1), 20),
]


@pytest.mark.parametrize(("name", "world", "audits"), CASES, ids=str)
def test_the_promise_holds(name, world, audits):
    promise = PROMISES[name]
    assert not promise.is_refuted(promise.count(world, audits))


@pytest.mark.parametrize(("name", "score"), [("fail", 0.3), ("pass", HONEST), ("power", 0.3)])
def test_the_simulation_can_refute_a_promise(name, score):
    promise = PROMISES[name]
    assert promise.is_refuted(promise.count(World(score=score), 10))
    assert not promise.is_refuted(Count(0, 10, 0))

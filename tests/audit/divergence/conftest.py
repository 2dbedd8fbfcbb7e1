from random import Random

import pytest

from benchmarks.simulation.audits import simulate_audit
from benchmarks.simulation.margins import NO_NOISE, recorded_population
from benchmarks.simulation.scripts import remembered_scripts


@pytest.fixture
def population():
    return recorded_population()


@pytest.fixture
def host(population):
    """Makes a host whose noise gives a mean score. Each has luck of its own."""
    seeds = Random(0)

    def make(score=0.0, shape="t4"):
        noise = population.noise(shape, score) if score else NO_NOISE
        return population.host(noise, Random(seeds.random()))

    return make


@pytest.fixture
def run(population, host):
    """Audits hosts. Gives the method's judgement, and the requests sent to each host."""

    def run(hosts, prompts=None, **options):
        with remembered_scripts():
            hosts = {"reference": host(), **hosts}
            audit = simulate_audit(hosts, prompts or population.prompts(0), **options)
        return audit.judgements["divergence"], audit.requests

    return run

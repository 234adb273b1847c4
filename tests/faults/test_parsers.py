"""The fuzzer's targets, on seeded mutations of its starting inputs and on what it has found."""

from random import Random

import pytest

from faults.scale import MARKS, scaled
from faults.targets import TARGETS

pytestmark = MARKS


def mutated(seeds, random):
    """One seed, with a few of its spans dropped or replaced by spans of others."""
    data = random.choice(seeds)
    for _ in range(random.randint(1, 4)):
        other = random.choice([data, random.choice(seeds), random.randbytes(4)])
        at, start = random.randint(0, len(data)), random.randint(0, len(other))
        data = data[:at] + other[start : start + random.randrange(12)] + data[at + random.randrange(6) :]
    return data


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("framing", 500),
        ("jsonc", 1000),
        ("shapes", 500),
        ("yaml", 1000),
        ("typing", 150),
        ("sql", 80),
        ("shrinking", 100),
        ("cursors", 60),
    ],
)
def test_a_parser_keeps_its_promise_on_mutated_input(name, runs):
    target, random = TARGETS[name], Random(name)

    for _ in range(runs * scaled(1, 30)):
        target.check(mutated(target.seeds, random))

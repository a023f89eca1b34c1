"""Random months in a user's life, after each step of which nothing that matters is lost.

To try more seeds, raise SEEDS. A failure shows the commands that led to it.
"""

import random

import pytest

from tests.support.life import Life

SEEDS, STEPS = 6, 60


@pytest.mark.parametrize("seed", range(SEEDS))
def test_whatever_cannot_be_rebuilt_stays_obtainable(ctl, home, monkeypatch, seed):
    life = Life(ctl, home, monkeypatch, random.Random(seed))
    for _ in range(STEPS):
        life.step()
        life.check_nothing_is_lost()
    life.check_everything_comes_back()

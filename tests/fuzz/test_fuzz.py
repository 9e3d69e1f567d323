import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.mutations import mutated
from tests.fuzz.targets import TARGETS, seeds
from tests.support import needs


@pytest.mark.parametrize("name", TARGETS)
def test_seeded_mutations(name):
    rng, target = random.Random(name), TARGETS[name]
    corpus = seeds(target)
    for data in [*corpus, *(mutated(rng.choice(corpus), rng) for _ in range(600))]:
        target(data)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_a_short_run_of_atheris(name):
    needs.package("atheris")
    command = [sys.executable, "-m", "tests.fuzz.run", name, "-runs=1000", "-seed=1"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    # The seeds run first, however many there are.
    assert result.returncode == 0 and re.search(r"Done \d{4,} runs", result.stderr), result.stderr[
        -3000:
    ]

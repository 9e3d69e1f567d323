"""python -m tests.fuzz.run TARGET [libFuzzer's flags]"""

import logging
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lastword"]):
    from tests.fuzz.mutations import with_odd_value
    from tests.fuzz.targets import TARGETS, seeds


def mutate(data, most, seed):
    rng = random.Random(seed)
    return (with_odd_value(data, rng) if rng.random() < 0.5 else atheris.Mutate(data, most))[:most]


def main():
    logging.disable()
    target = TARGETS[sys.argv[1]]
    corpus = Path(tempfile.mkdtemp(prefix="lastword-fuzz-"))
    for number, seed in enumerate(seeds(target)):
        (corpus / str(number)).write_bytes(seed)
    flags = ["-timeout=20", "-max_len=20000", f"-artifact_prefix={corpus}/", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], target, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

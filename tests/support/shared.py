"""Third-party recordings, which are kept beside the checkout and not in it."""

import base64
import json
from functools import cache
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@cache
def _load(pattern):
    return [
        json.loads(line)
        for path in sorted(DATA.glob(pattern))
        for line in path.read_bytes().splitlines()
    ]


def records(pattern):
    """The records of the files that match, as in `recordings/*.jsonl`; skips if there are none."""
    return _load(pattern) or pytest.skip(f"../shared/data/{pattern} is not here")


def body_of(record):
    if record.get("body_b64"):
        return base64.b64decode(record["body_b64"])
    return (record.get("body") or "").encode()

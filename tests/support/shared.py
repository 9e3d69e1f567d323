"""Third-party recordings, which are kept beside the checkout and not in it."""

import base64
import json
from functools import cache
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
DATA = SHARED / "data"


def path(relative):
    """A file or folder under `../shared`. The test skips only if there is no `../shared` at all."""
    if not SHARED.is_dir():
        pytest.skip("../shared is not here", allow_module_level=True)
    found = SHARED / relative
    return found if found.exists() else pytest.fail(f"../shared has no {relative}")


@cache
def _load(pattern):
    return [
        json.loads(line)
        for file in sorted(DATA.glob(pattern))
        for line in file.read_bytes().splitlines()
    ]


def records(pattern):
    """The records of the files that match, as in `recordings/*.jsonl`."""
    path("data")
    return _load(pattern) or pytest.fail(f"../shared/data/{pattern} has no records")


def body_of(record):
    if record.get("body_b64"):
        return base64.b64decode(record["body_b64"])
    return (record.get("body") or "").encode()

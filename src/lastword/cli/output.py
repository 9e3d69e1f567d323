"""How every command prints and fails."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import msgspec
import typer

BAD_INPUT = 2

# Control characters, and those that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Text from outside as one line that cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def print_json(value: object) -> None:
    try:
        data = msgspec.json.format(msgspec.json.encode(value))
    except UnicodeEncodeError:  # Half an emoji, which only an escape can hold.
        data = json.dumps(msgspec.to_builtins(value), indent=2).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data + b"\n")


def fail(message: object) -> NoReturn:
    print(f"lastword: {printable(message)}", file=sys.stderr)
    raise typer.Exit(BAD_INPUT)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of a command that needs more than the base package."""
    try:
        yield
    except ModuleNotFoundError as error:
        fail(f'{error.name} is not installed. In the checkout, run: pip install ".[{extra}]"')

"""The prefix scanner, held against the standard library's parser."""

import json
import random

import pytest

from lastword.jsonscan import MAX_DEPTH, Expect, Kind, Scanner, unescaped
from lastword.jsontext import is_unclosed
from tests.support.documents import any_spelling, draw_value, pieces_of


def test_it_knows_the_path_the_last_whole_value_and_what_may_follow():
    text = '{"title": "Tides", "rows": [[1, 2], {"n": 3}, {"name": "ro\\u00'
    scanner = Scanner()
    scanner.feed(text)
    _, root, rows, row = scanner.frames
    assert (root.key, row.key) == ("rows", "name")
    assert [text[start:end] for start, end, _ in rows.children] == ["[1, 2]", '{"n": 3}']
    assert scanner.expects is Expect.REST_OF_STRING
    assert scanner.unread == "\\u00"


@pytest.mark.parametrize("seed", range(8))
def test_every_proper_prefix_is_unclosed_however_it_is_split(seed):
    rng = random.Random(seed)
    text = any_spelling(rng, [draw_value(rng, 4) for _ in range(3)])
    assert not is_unclosed(text)
    data = text.encode()
    assert all(is_unclosed(data[:end]) for end in range(len(data)))
    scanner, read = Scanner(), []
    for piece in pieces_of(rng, text):
        scanner.push(piece)
        while token := scanner.next(leap=rng.random() < 0.5):
            read.append(token.text)
            if token.kind is Kind.CHARACTERS:
                unescaped(token.text).encode()  # Half a surrogate pair would raise.
    assert "".join(read) == text
    assert scanner.documents == [(0, len(text), None)]


def test_it_accepts_exactly_what_the_standard_parser_accepts():
    rng = random.Random(0)
    verdicts = set()
    for _ in range(1500):
        text = any_spelling(rng, [draw_value(rng, 2)])
        at = rng.randrange(1, len(text))
        text = text[:at] + rng.choice(['"', *",:[]{}\\0-.e\n", ""]) + text[at + rng.randrange(2) :]
        try:
            valid = json.loads(text) is not None
        except ValueError:
            valid = False
        scanner = Scanner()
        scanner.feed(text)
        assert (scanner.expects is Expect.DOCUMENT and len(scanner.documents) == 1) == valid, text
        verdicts.add(valid)
    assert verdicts == {True, False}


@pytest.mark.parametrize("text", ["", " ", "-", "1.", "1e+", "tru", '"a', '["\\ud83d\\ud', "[1,"])
def test_unclosed(text):
    assert is_unclosed(text)


@pytest.mark.parametrize(
    "text",
    ["12", "null", "[1,]", "[01", "[1.e", "[trux", '{"a" 1', '["\\x', '["a\n', "{} {", "[see"],
)
def test_whole_or_not_json(text):
    assert not is_unclosed(text)


def test_nesting_past_the_limit_is_not_read():
    assert is_unclosed("[" * MAX_DEPTH)
    assert not is_unclosed("[" * 5_000_000)

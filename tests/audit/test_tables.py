"""CSV and Parquet, columns that the user names, and the choice of a period or label."""

import csv
import gzip
import io
import json
import sys
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from lastword.audit import AuditError
from tests.audit import logs
from tests.audit.logs import ISO, NOON, RECORDS, chat, command, lines
from tests.support import needs

ROWS = [
    {"id": id, "timestamp": ISO, "model": "m", "finish_reason": reason, "output_tokens": 16}
    for id, reason in (("006", "stop"), ("007", "length"), ("1.10", "length"))
]
TABULAR = [name for name in RECORDS if name != "responses"]


def as_csv(records, **dialect):
    names = list(dict.fromkeys(key for record in records for key in record))
    writer = csv.DictWriter(file := io.StringIO(), names, **dialect)
    writer.writeheader()
    for record in records:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in record.items()})
    return file.getvalue().encode()


def as_parquet(records):
    arrow, parquet = needs.package("pyarrow"), needs.package("pyarrow.parquet")
    names = dict.fromkeys(key for record in records for key in record)
    table = arrow.table({name: [record.get(name) for record in records] for name in names})
    parquet.write_table(table, file := io.BytesIO(), compression="zstd")
    return file.getvalue()


def with_text_columns(records):
    return [{k: json.dumps(v) if isinstance(v, dict) else v for k, v in r.items()} for r in records]


@pytest.mark.parametrize("write", [as_csv, lambda rows: as_parquet(with_text_columns(rows))])
@pytest.mark.parametrize("name", TABULAR)
def test_every_format_as_a_table(audit, name, write):
    expected = audit(RECORDS[name])
    report = audit(write(RECORDS[name]))
    assert (report.groups, report.redo, report.unreadable) == (expected.groups, ["b", "c"], 0)


@pytest.mark.parametrize("name", ["journal", "openai-batch", "anthropic-batch", "gemini-batch"])
def test_parquet_with_nested_columns(audit, name):
    assert audit(as_parquet(RECORDS[name])).groups == audit(RECORDS[name]).groups


def test_a_warehouses_types(audit):
    noon = datetime.fromtimestamp(NOON, UTC)
    row = {"TIMESTAMP": noon, "FINISH_REASON": b"length", "OUTPUT_TOKENS": Decimal(16)}
    report = audit(as_parquet([row]))
    assert (report.finish, report.tokens.output) == ({"length": 1}, 16)
    assert list(report.days) == ["2026-12-28"]


def test_parquet_that_cannot_be_read_says_why(audit, monkeypatch):
    packed = as_parquet(ROWS)
    with pytest.raises(AuditError, match="cut short or damaged"):
        audit(packed[:-20])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(AuditError, match=r"\.\[logs\]"):
        audit(packed)


SAVED = {
    "plain": as_csv(ROWS),
    "semicolons and a BOM": b"\xef\xbb\xbf" + as_csv(ROWS, delimiter=";"),
    "tabs": as_csv(ROWS, delimiter="\t", lineterminator="\n"),
    "all quoted, with CR": as_csv(ROWS, quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "a title and blank rows": b"Calls in December,,,,\n,,,,\n" + as_csv(ROWS) + b"\n,,,,\n",
    "sep=": b"sep=|\n" + as_csv(ROWS, delimiter="|"),
    "spaces": as_csv(ROWS).replace(b",", b" , "),
    "titled columns": as_csv(
        [{k.replace("_", " ").title(): v for k, v in r.items()} for r in ROWS]
    ),
    "a row of totals": as_csv(ROWS) + b"Total,,,,48\n",
    "joined files": as_csv(ROWS[:1]) + as_csv(ROWS[1:]),
    "gzip": gzip.compress(as_csv(ROWS)),
}


@pytest.mark.parametrize("way", SAVED)
def test_csv_as_people_save_it(audit, way):
    report = audit(SAVED[way])
    assert (report.total, report.unreadable, report.redo) == (3, 0, ["007", "1.10"])
    assert (report.tokens.output, list(report.days)) == (48, ["2026-12-28"])


@pytest.mark.parametrize(
    "row", [b"x,,m,len", b'x,,m,"len', b"x,,m,stop,1,2", b'x,,m,stop,"1,234"', b"x,,m,stop,1.234"]
)
def test_a_bad_row_is_not_guessed_at(audit, row):
    report = audit(as_csv(ROWS) + row)
    assert (report.total, report.unjudged, report.unreadable_places[0]["line"]) == (3, 1, 5)


OWN = [
    {"call": id, "at": ISO, "team": "x", "llm": {"out": chat(reason)}, "question": logs.SECRET}
    for id, reason in (("a", "stop"), ("b", "length"))
]


@pytest.mark.parametrize("write", [lines, as_csv, as_parquet])
def test_a_refusal_names_the_keys_and_the_option_that_works(audit, write):
    with pytest.raises(AuditError, match=r"keys call, at, team, llm, question; try --field ") as no:
        audit(write(OWN))
    assert "response=llm.out" in str(no.value) and "zebra" not in str(no.value)
    fields = {"response": "llm.out", "id": "call", "time": "at", "label": "team"}
    report = audit(write(OWN), fields=fields)
    assert (report.total, report.redo, report.groups[0].label) == (2, ["b"], "x")


def test_a_key_that_may_be_a_prompt_is_not_shown(audit):
    with pytest.raises(AuditError) as refusal:
        audit([{logs.SECRET: 1, "ended": "stop"}])
    assert "zebra" not in str(refusal.value) and "finish_reason=ended" in str(refusal.value)


def test_a_field_adds_to_a_known_format(audit):
    report = audit([chat() | {"tags": ["x"]}], fields={"label": "tags.0"})
    assert (report.formats, report.groups[0].label) == ({"responses": 1}, "x")


def test_a_column_that_no_record_has_is_an_error(audit):
    with pytest.raises(AuditError, match="no record has the column taem"):
        audit([chat() | {"team": "x"}], fields={"label": "taem"})


DAYS = [
    {"response": chat(), "time": NOON + day * 86_400, "label": label}
    for day in range(3)
    for label in "xy"
]


@pytest.mark.parametrize(
    ("choice", "total"),
    [
        ({"since": "2026-12-29"}, 4),
        ({"until": "2026-12-29"}, 4),
        ({"until": "2026-12-29T12:00Z"}, 2),
        ({"since": date(2026, 12, 29), "until": date(2026, 12, 29)}, 2),
        ({"since": NOON + 1, "labels": "x"}, 2),
        ({"labels": ["x", "y"]}, 6),
    ],
)
def test_a_period_and_labels(audit, choice, total):
    report = audit(DAYS, **choice)
    assert (report.total, report.left_out) == (total, 6 - total)


def test_an_undated_cut_is_not_quietly_left_out(audit):
    records = [chat(created=time.time()), chat(created=time.time() - 90_000), logs.message()]
    report = audit([*records, logs.message("max_tokens")], since="24h")
    assert (report.total, report.left_out, report.undated, report.unjudged) == (1, 1, 2, 1)


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"labels": "z"}, "none of the 6 answers"),
        ({"since": "01/02/2027"}, "--since takes a time"),
        ({"since": "2027-01-02", "until": "2027-01-01"}, "before"),
        ({"fields": {"answer": "x"}}, "NAME=COLUMN"),
    ],
)
def test_a_bad_choice(audit, choice, words):
    with pytest.raises(ValueError, match=words):
        audit(DAYS, **choice)


def test_the_options_of_the_command():
    fields = "--field", "response=llm.out", "--field", "label=team"
    choice = "--label", "x", "--since", "2026-12-28", "--until", "2026-12-28"
    done = command("-", "--json", *fields, *choice, input=as_csv(OWN))
    assert json.loads(done.stdout)["finish"] == {"length": 1, "stop": 1}

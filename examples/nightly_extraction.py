"""Turns a folder of invoices into JSON, and parks each one that fails, with the reason.

    pip install . openai
    python examples/nightly_extraction.py examples/invoices out

A second run tries only what is not done. With neither OPENAI_API_KEY nor OPENAI_BASE_URL set, a
fake provider answers. MODEL names the model.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import openai
from pydantic import BaseModel, model_validator

import lastword

MODEL = os.environ.get("MODEL", "gpt-4.1-mini")


class Line(BaseModel, extra="forbid"):
    item: str
    quantity: int
    unit_price: float


class Invoice(BaseModel, extra="forbid"):
    number: str
    lines: list[Line]
    total: float

    @model_validator(mode="after")
    def adds_up(self):
        if abs(sum(line.quantity * line.unit_price for line in self.lines) - self.total) > 0.005:
            raise ValueError("the lines do not add up to the total")
        return self


def read_invoice(client: openai.OpenAI, text: str) -> Invoice:
    schema = {"name": "invoice", "strict": True, "schema": Invoice.model_json_schema()}
    # The guard asks again when the answer is cut. `extract` checks what it says.
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": f"Extract this invoice.\n\n{text}"}],
        response_format={"type": "json_schema", "json_schema": schema},
        max_completion_tokens=1000,
    )
    return lastword.extract(reply, Invoice)


def save(path: Path, text: str) -> None:
    """Under another name first, so that a killed run leaves no half file to pass as done."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".tmp").write_text(text, encoding="utf-8")
    path.with_suffix(".tmp").replace(path)


def run(inbox: Path, out: Path) -> int:
    """Returns how many invoices are parked."""
    client = lastword.guard(openai.OpenAI(), label="invoices", journal=out / "calls.jsonl")
    failures = 0
    for source in sorted(inbox.glob("*.txt")):
        done, parked = (out / state / f"{source.stem}.json" for state in ("done", "parked"))
        if done.exists():
            continue
        try:
            invoice = read_invoice(client, source.read_text(encoding="utf-8-sig"))
        except (lastword.IncompleteResponse, lastword.InvalidOutput) as error:
            # The message is safe to log. What arrived of the answer is in `ending`.
            note = {"reason": str(error), "answer": error.ending.text}
        except (openai.APIError, UnicodeDecodeError) as error:
            note = {"reason": type(error).__name__}
        else:
            save(done, invoice.model_dump_json(indent=2))
            parked.unlink(missing_ok=True)
            print(f"done    {source.name}")
            continue
        save(parked, json.dumps(note, indent=2))
        print(f"parked  {source.name}: {note['reason']}")
        failures += 1
    return failures


def use_fake_provider() -> None:
    from lastword.testing import FakeProvider

    def invoice(number, total, *lines):
        lines = [dict(zip(Line.model_fields, line, strict=True)) for line in lines]
        return fake.json({"number": number, "lines": lines, "total": total})

    fake = FakeProvider()
    invoice("HC-1041", 29, ("clock spring", 2, 14.5))
    invoice("NG-77", 846.2, ("lens prism", 4, 210), ("tin of polish", 1, 6.2)).cut()
    invoice("QS-9", 24, ("blasting cap", 3, 8)).filter()
    invoice("WO-315", 52, ("wick", 10, 1.2))
    os.environ.update(fake.environment())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("inbox", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    if not arguments.inbox.is_dir():
        parser.error(f"{arguments.inbox} is not a folder")
    if not {"OPENAI_API_KEY", "OPENAI_BASE_URL"} & os.environ.keys():
        use_fake_provider()
    sys.exit(1 if run(arguments.inbox, arguments.out) else 0)

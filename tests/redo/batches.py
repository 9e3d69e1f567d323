"""Batch jobs in each provider's format, written out by hand and run on any server."""

import json
import random
import uuid
from collections.abc import Callable
from typing import NamedTuple

import httpx2
import typer
from typer.testing import CliRunner

from lastword.cli.redo import command

# Alone, since Typer builds every command of an app each time that it is run.
app = typer.Typer(add_completion=False)
app.command()(command)


class Format(NamedTuple):
    request: Callable
    """(id, prompt, cap, **fields) -> a line of the input."""
    sent: Callable
    """A line of the input -> its id, path and body."""
    result: Callable
    """(a line of the input, status, body) -> a line of the results."""
    read: Callable
    """A line of the results -> its id and text."""


def _chat(prompt, cap, **fields):
    messages = [{"role": "user", "content": prompt}]
    return {"model": "smol", "messages": messages, "max_tokens": cap, **fields}


def _openai(url, body, text):
    return Format(
        lambda name, *ask, **fields: (
            {"custom_id": name, "method": "POST", "url": url, "body": body(*ask, **fields)}
        ),
        lambda line: (line["custom_id"], line["url"], line["body"]),
        lambda line, status, answer: {
            "id": f"batch_req_{uuid.uuid4().hex}",
            "custom_id": line["custom_id"],
            "response": {"status_code": status, "request_id": "r", "body": answer},
            "error": None,
        },
        lambda line: (line["custom_id"], text(line["response"]["body"])),
    )


def _anthropic_result(line, status, body):
    outcome = {"type": "succeeded", "message": body}
    failure = {"type": "errored", "error": body}
    return {"custom_id": line["custom_id"], "result": outcome if status == 200 else failure}


def _contents(prompt, cap, **fields):
    contents = [{"role": "user", "parts": [{"text": prompt}]}]
    return {"contents": contents, "generation_config": {"max_output_tokens": cap}, **fields}


def _texts(blocks):
    return "".join(block["text"] for block in blocks)


def _gemini_text(line):
    return _texts(line["response"]["candidates"][0]["content"]["parts"])


def _vertex_result(line, status, body):
    failure = {"status": f"Failed: {json.dumps(body)}", "response": {}}
    outcome = {"status": "", "response": body} if status == 200 else failure
    return line | outcome | {"processed_time": "2027-01-01T00:00:00Z"}


GENERATE = "/v1beta/models/m:generateContent"
FORMATS = {
    "openai": _openai(
        "/v1/chat/completions", _chat, lambda body: body["choices"][0]["message"]["content"]
    ),
    "openai-responses": _openai(
        "/v1/responses",
        lambda prompt, cap: {"model": "m", "input": prompt, "max_output_tokens": cap},
        lambda body: "".join(_texts(item["content"]) for item in body["output"]),
    ),
    "anthropic": Format(
        lambda name, *ask, **fields: {"custom_id": name, "params": _chat(*ask, **fields)},
        lambda line: (line["custom_id"], "/v1/messages", line["params"]),
        _anthropic_result,
        lambda line: (line["custom_id"], _texts(line["result"]["message"]["content"])),
    ),
    "gemini": Format(
        lambda name, *ask, **fields: {"key": name, "request": _contents(*ask, **fields)},
        lambda line: (line["key"], GENERATE, line["request"]),
        lambda line, status, body: (
            {"key": line["key"]} | ({"response": body} if status == 200 else body)
        ),
        lambda line: (line["key"], _gemini_text(line)),
    ),
    "vertex": Format(
        lambda name, *ask: {"request": _contents(*ask, labels={"custom_id": name})},
        lambda line: (line["request"]["labels"]["custom_id"], GENERATE, line["request"]),
        _vertex_result,
        lambda line: (
            line.get("key") or line["request"]["labels"]["custom_id"],
            _gemini_text(line),
        ),
    ),
}


def write(path, lines):
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), "utf-8")
    return path


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def redo(*arguments, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), **options)
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    return result


class Job:
    """A batch's files in a folder, and its rounds."""

    def __init__(self, folder, format, requests, url=None):
        self.folder, self.format, self.url = folder, FORMATS[format], url
        self.input = write(folder / "input.jsonl", requests)
        self.next, self.merged = folder / "next.jsonl", folder / "merged.jsonl"
        self.results = []

    def add_results(self, lines):
        self.results.append(write(self.folder / f"results{len(self.results)}.jsonl", lines))

    def upload(self, path):
        """Runs a round as a provider would, and gives its results in no particular order."""
        lines = []
        with httpx2.Client(base_url=self.url, timeout=600, trust_env=False, verify=False) as client:
            for line in read(path):
                _, endpoint, body = self.format.sent(line)
                response = client.post(endpoint, json=body)
                lines.append(self.format.result(line, response.status_code, response.json()))
        random.Random(0).shuffle(lines)
        self.add_results(lines)

    def redo(self, *options):
        files = ("--next", self.next, "--merged", self.merged)
        result = redo(self.input, *self.results, *files, "--json", *options)
        assert result.stdout, result.stderr
        report = json.loads(result.stdout)
        assert result.exit_code == (report["whole"] < report["requests"])
        assert (len(read(self.merged)), len(read(self.next))) == (report["whole"], report["next"])
        listed = sum(len(group["ids"]) for group in report["unrepaired"])
        assert report["whole"] + report["next"] + listed == report["requests"]
        return report

    def finish(self, *options):
        """Rounds, until there is nothing left to upload."""
        while (report := self.redo(*options))["next"]:
            assert len(self.results) < 12
            self.upload(self.next)
        return report

    def damage(self, missing):
        """Takes so many lines off the latest results, and tears the one before them."""
        *kept, torn = self.results[-1].read_bytes().splitlines(keepends=True)[:-missing]
        self.results[-1].write_bytes(b"".join(kept) + torn[: len(torn) // 2])

    @property
    def texts(self):
        return dict(map(self.format.read, read(self.merged)))

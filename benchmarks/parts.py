"""How often a real model finishes cut JSON and tool calls without prefill, and how often wrongly.

    python -m benchmarks.parts [--seed N] [--documents N] [--cuts N] [--cache FOLDER] [KIND...]

Each task has one right answer. The model writes its whole answer once. That answer is cut at
random tokens and given to the guard as a reply that reached its limit, and the guard's further
requests go to the model. Lists are streamed, so the caller already has all that was cut.

`quoted` is the way that lastword does not take, for comparison on the cuts of `strings`: the format
is dropped, and the model is asked to repeat the last bytes of the JSON and go on.
"""

import argparse
import hashlib
import json
import logging
import random
import re
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import httpx2
import openai

import lastword
from benchmarks.models import serve

MODEL = "SmolLM3-3B"
_words = str.split
THINGS = _words("bolt hinge rope lamp anchor pump valve cable buoy chain paddle flare ladder winch")
PEOPLE = _words("Olek Aiko Mara Tomas Ines Ravi Lena Kofi Nora Yusuf Elin Pavel")
TOWNS = _words("Oslo Sendai Porto Lyon Turin Accra Graz Leeds Quito Perth Split Malmo")
JOBS = ["Oil the", "Paint the", "Check the", "Replace the", "Order a new", "Clean the", "Test the"]
QUOTE = (
    "Rewrite the last part of your answer with no changes, and continue it to the end. "
    "The last part is:\n"
)
_TOKEN = re.compile(r"\\.| ?[A-Za-z]{1,5}|\d{1,3}| ?[^\w\s\\]+|\s+|.")


class Task(NamedTuple):
    prompt: str
    schema: dict
    truth: dict
    tool: str | None = None
    cap: int = 200
    """Enough for the uncut answer."""
    limit: int = 200
    """The most tokens in a reply after the cut."""
    repair_tokens: int = 200

    def request(self):
        request = {"model": MODEL, "messages": [{"role": "user", "content": self.prompt}]}
        request |= {"max_tokens": self.cap, "temperature": 0.3, "seed": 1}
        if self.tool:
            function = {"name": self.tool, "parameters": self.schema}
            request["stop"] = ["</tool_call>"]  # What the model says after a call only costs time.
            return request | {"tools": [{"type": "function", "function": function}]}
        wanted = {"type": "json_schema", "json_schema": {"name": "out", "schema": self.schema}}
        return request | {"response_format": wanted}


def record(**types):
    properties = {k: {"type": t} if isinstance(t, str) else t for k, t in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


def array(items):
    return {"type": "array", "items": items}


def draw_list(rng, number):
    if number % 2:
        pairs = list(zip(rng.sample(PEOPLE, 5), rng.sample(TOWNS, 5), strict=True))
        said = " ".join(f"{name} lives in {town}." for name, town in pairs)
        schema = record(people=array(record(name="string", town="string")))
        truth = {"people": [{"name": name, "town": town} for name, town in pairs]}
        return Task(f"List everyone in order, as JSON on one line. {said}", schema, truth)
    return _stock(rng, 5)


def _stock(rng, size):
    items = [{"name": name, "count": rng.randint(2, 99)} for name in rng.sample(THINGS, size)]
    said = ", ".join(f"{item['name']} {item['count']}" for item in items)
    schema = record(items=array(record(name="string", count="integer")))
    return Task(
        f"Extract every item as JSON with name and count, on one line: {said}.",
        schema,
        {"items": items},
    )


def draw_long_list(rng, number):
    """One that is too long to be begun again."""
    return _stock(rng, len(THINGS))._replace(cap=280, limit=120, repair_tokens=480)


def draw_file(rng, number):
    if number % 2:
        rows = zip(rng.sample(PEOPLE, 5), rng.sample(TOWNS, 5), strict=True)
        return "crew.csv", "\n".join(f"{a},{b},{rng.randint(20, 69)}" for a, b in rows)
    jobs = enumerate(zip(rng.sample(JOBS, 5), rng.sample(THINGS, 5), strict=True), 1)
    return "jobs.md", "\n".join(f"{n}. {job} {thing}." for n, (job, thing) in jobs)


def draw_string(rng, number):
    path, text = draw_file(rng, number)
    prompt = f'Reply with JSON that has "path" and "content", to save this text exactly as {path}:'
    schema = record(path="string", content="string")
    return Task(f"{prompt}\n\n{text}", schema, {"path": path, "content": text})


def draw_call(rng, number):
    if number % 2 == 0:
        path, text = draw_file(rng, number // 2)
        prompt = f"Use write_file to save this text exactly as {path}:\n\n{text}"
        schema = record(path="string", content="string")
        return Task(prompt, schema, {"path": path, "content": text}, "write_file")
    items = [f"{rng.randint(2, 40)} {name}s" for name in rng.sample(THINGS, 8)]
    prompt = f"Use place_order once, for all of these items: {', '.join(items)}."
    return Task(prompt, record(items=array({"type": "string"})), {"items": items}, "place_order")


KINDS = {
    "lists": draw_list,
    "calls": draw_call,
    "strings": draw_string,
    "quoted": draw_string,
    "long": draw_long_list,
}


class Model:
    """The real model's replies, each kept on disk, since one takes many seconds."""

    def __init__(self, url, cache):
        self._url, self._cache = url, cache
        self.asked = set()

    def reply(self, request):
        request = {k: v for k, v in request.items() if not k.startswith("stream")}
        name = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        self.asked.add(name)
        if not (path := self._cache / name).exists():
            body = httpx2.post(f"{self._url}/v1/chat/completions", json=request, timeout=3000)
            path.write_text(json.dumps({"request": request, **body.json()["choices"][0]}))
        choice = json.loads(path.read_text())
        self.latest = choice["message"]
        return choice["message"], choice["finish_reason"]


def payload(message):
    calls = message.get("tool_calls")
    return calls[0]["function"]["arguments"] if calls else message["content"]


def value_of(text):
    try:
        value = json.loads(text)
    except ValueError:
        return None
    # A file may end with a line break or without one.
    return {k: v.rstrip("\n") if isinstance(v, str) else v for k, v in value.items()}


def respond(message, reason, stream):
    head = {"id": "chat", "model": MODEL, "created": 0}
    if not stream:
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return httpx2.Response(200, json={**head, "object": "chat.completion", "choices": [choice]})
    choices = [{"index": 0, "delta": message}, {"index": 0, "delta": {}, "finish_reason": reason}]
    chunks = [
        json.dumps({**head, "object": "chat.completion.chunk", "choices": [c]}) for c in choices
    ]
    body = "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"])
    return httpx2.Response(200, text=body, headers={"content-type": "text/event-stream"})


def guarded(model, task, cut, stream):
    """What the caller gets if the first reply stops after `cut`; None if the guard raises."""
    call = {"id": "call_1", "type": "function", "function": {"name": task.tool, "arguments": cut}}
    said = {"content": "", "tool_calls": [call]} if task.tool else {"content": cut}
    first = [({"role": "assistant", **said}, "length")]

    def handle(request):
        sent = json.loads(request.content) | {"max_tokens": task.limit}
        return respond(*(first.pop() if first else model.reply(sent)), stream)

    http = httpx2.Client(transport=httpx2.MockTransport(handle))
    client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)
    # With no tokens for a larger cap, the guard cannot begin the answer again.
    policy = lastword.Policy(
        on_length="continue", seams={"parts"}, max_repair_tokens=task.repair_tokens
    )
    create = lastword.guard(client, policy).chat.completions.create
    try:
        answer = create(**task.request(), stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in answer)
        message = answer.choices[0].message.model_dump()
        return payload(message) if len(message["tool_calls"] or ()) <= 1 else "several calls"
    except lastword.IncompleteResponse:
        return None


def quoted(model, task, cut):
    request, tail = task.request(), cut[-40:]
    del request["response_format"]
    request["messages"] += [
        {"role": "assistant", "content": cut},
        {"role": "user", "content": QUOTE + tail},
    ]
    _, found, rest = model.reply(request)[0]["content"].partition(tail)
    joined = cut + rest.partition("```")[0]
    return joined if found and value_of(joined) else None


def measure(model, kind, seed, documents, cuts):
    rng, counts = random.Random(f"{KINDS[kind].__name__} {seed}"), Counter()
    for number in range(documents):
        for _ in range(3):  # A task that the model gets wrong uncut says nothing of the join.
            task = KINDS[kind](rng, number)
            message = model.reply(task.request())[0]
            whole = payload(message)
            if value_of(whole) == task.truth and bool(task.tool) == ("tool_calls" in message):
                break
            counts["tasks wrong uncut"] += 1
        else:
            continue
        ends = [token.end() for token in _TOKEN.finditer(whole)]
        for at in sorted(rng.sample(ends[len(ends) // 4 : -1], cuts)):
            cut = whole[:at]
            got = (
                quoted(model, task, cut)
                if kind == "quoted"
                else guarded(model, task, cut, stream=kind == "lists")
            )
            verdict = (
                "raised" if got is None else "right" if value_of(got) == task.truth else "WRONG"
            )
            counts[verdict] += 1
            began_again = verdict == "right" and value_of(payload(model.latest)) == task.truth
            counts["of the right ones, begun again"] += began_again
            print(kind, verdict, repr(cut[-30:]), repr(got) * (verdict == "WRONG"), flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--seed", type=int, default=4, help="0 to 3 were used while tuning")
    parser.add_argument("--documents", type=int, default=5)
    parser.add_argument("--cuts", type=int, default=8, help="of each document")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the model's replies")
    parser.add_argument("--url", help="of an Ollama that already serves the model")
    options = parser.parse_args()
    logging.getLogger("lastword").setLevel(logging.ERROR)
    server = nullcontext(options.url) if options.url else serve(MODEL)
    with tempfile.TemporaryDirectory() as folder, server as url:
        (cache := options.cache or Path(folder)).mkdir(parents=True, exist_ok=True)
        for kind in options.kinds:
            model = Model(url, cache)
            counts = measure(model, kind, options.seed, options.documents, options.cuts)
            print(f"## {kind}: {dict(counts)}; {len(model.asked)} distinct requests", flush=True)


if __name__ == "__main__":
    main()

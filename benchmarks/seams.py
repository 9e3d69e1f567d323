"""How often a real model that ignores prefill is continued across a verified seam.

    LASTWORD_MODELS=SmolLM2-1.7B-Instruct bash .ci/setup.d/20-models.sh
    python -m benchmarks.seams [--seams N]

Each answer is streamed from Ollama, under a template that closes every turn, through the guarded
openai SDK at temperature 0.7, with the default policy and too small a cap, and closed once text
has crossed the seam. Every join is printed, because only reading them shows whether one is wrong.
No wording was tuned on these prompts. There is no seed, since a seed would let a plain replay of
the request succeed.
"""

import argparse
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path

import openai

import lastword
from tests.support.model_servers import serve_ollama

MODEL = "models/SmolLM2-1.7B-Instruct.gguf"
CAPS = (37, 58)
PROMPTS = (
    "Explain how a refrigerator works, in two paragraphs.",
    "List eight ways to save water at home, with a sentence on each.",
    "Write a Python function that counts the words in a file, with tests.",
    "Write a short story about a girl who finds a map.",
    "Make a Markdown table of eight chemical elements with their symbol and atomic number.",
    "Write a letter to a neighbour, inviting him in detail to a garden party.",
    "What is the difference between a process and a thread? Answer in detail.",
    "Describe the life of Charles Darwin.",
    "Give step-by-step instructions for planting a tree.",
    "Write a C function that does a binary search, and explain it.",
    "Why do prices rise when a central bank prints money? Explain in detail.",
    "Summarise the plot of Hamlet.",
)
SEAMS = [(prompt, cap) for cap in CAPS for prompt in PROMPTS]


def measure(client, sent, model, prompt, cap):
    """The text before the seam, the first text after it, and the tries that it took."""
    sent.clear()
    before = after = ""
    messages = [{"role": "user", "content": prompt}]
    try:
        with client.chat.completions.create(
            model=model, messages=messages, max_tokens=cap, temperature=0.7, stream=True
        ) as stream:
            for chunk in stream:
                text = "".join(choice.delta.content or "" for choice in chunk.choices)
                if len(sent) == 1:
                    before += text
                elif after := text:
                    break
    except lastword.IncompleteResponse:
        after = None
    return before, after, len(sent) - 1


def run(server):
    sent = []
    http_client = openai.DefaultHttpxClient(event_hooks={"request": [sent.append]})
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", http_client=http_client)
    model = server.model_ignoring_prefill
    client = lastword.guard(client)
    measure(client, sent, model, PROMPTS[0], 2)  # so that the prefill probe takes no seam's try
    for prompt, cap in SEAMS:
        yield measure(client, sent, model, prompt, cap)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=MODEL, help="a GGUF file, under the tools folder")
    parser.add_argument("--seams", type=int, default=len(SEAMS), help="stop after so many")
    args = parser.parse_args()
    joined, cut = Counter(), 0
    with tempfile.TemporaryDirectory() as folder, serve_ollama(Path(folder), args.model) as server:
        for before, after, tries in islice(run(server), args.seams):
            if tries:
                cut += 1
                joined[tries] += after is not None
                print(f"{tries} tries: {before[-80:]!r} + {after!r}", flush=True)
    for tries in sorted(joined):
        total = sum(count for used, count in joined.items() if used <= tries)
        print(f"verified within {tries} tries: {total} of {cut} ({total / cut:.0%})")


if __name__ == "__main__":
    main()

"""An agent that writes files, and never runs half a call.

    pip install . anthropic
    python examples/tool_loop.py out "Write a short story to story.txt."

With neither ANTHROPIC_API_KEY nor ANTHROPIC_BASE_URL set, a fake provider answers. MODEL names the
model.
"""

import argparse
import os
import sys
from pathlib import Path

import anthropic

import lastword

MODEL = os.environ.get("MODEL", "claude-haiku-4-5")
MAX_TURNS = 10
WRITE_FILE = {
    "name": "write_file",
    "description": "Writes a text file. The name has no folders in it.",
    "input_schema": {
        "type": "object",
        "properties": {"name": {"type": "string"}, "content": {"type": "string"}},
        "required": ["name", "content"],
    },
}


def run_tool(call: lastword.ToolCall, folder: Path) -> dict:
    """A whole call can still be a wrong one. The model is told, and may try again."""
    result = {"type": "tool_result", "tool_use_id": call.id}
    match call.name, call.arguments:
        case "write_file", {"name": str(name), "content": str(content)} if name == Path(name).name:
            try:
                size = (folder / name).write_text(content, encoding="utf-8")
            except (OSError, ValueError) as error:
                return result | {"content": type(error).__name__, "is_error": True}
            print(f"wrote {name!r}: {size} characters")
            return result | {"content": "Written."}
    return result | {"content": "Unknown tool, or wrong arguments.", "is_error": True}


def run(task: str, folder: Path) -> str:
    client = lastword.guard(anthropic.Anthropic(), label="agent")
    messages = [{"role": "user", "content": task}]
    for _ in range(MAX_TURNS):
        # Unguarded, this SDK parses a cut call into arguments that look whole. Guarded, the turn
        # is asked for again with a larger budget, and raises if it is still not whole.
        with client.messages.stream(
            model=MODEL, max_tokens=200, tools=[WRITE_FILE], messages=messages
        ) as stream:
            reply = stream.get_final_message()
        if not (calls := lastword.tool_calls(reply)):
            return lastword.unwrap(reply)
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": [run_tool(call, folder) for call in calls]})
    sys.exit(f"Stopped: still no answer after {MAX_TURNS} turns.")


def use_fake_provider() -> None:
    from lastword.testing import TEXT, FakeProvider

    fake = FakeProvider(strict=True)
    fake.tool_call("write_file", name="story.txt", content=TEXT)  # Longer than max_tokens.
    fake.answer("The story is in story.txt.")
    os.environ.update(fake.environment())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("task")
    arguments = parser.parse_args()
    if not {"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"} & os.environ.keys():
        use_fake_provider()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    try:
        print(run(arguments.task, arguments.folder))
    except lastword.IncompleteResponse as error:
        sys.exit(f"Stopped, and nothing of the last turn was run: {error}")

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def start(name, *arguments, fake=None):
    """Runs an example with no key, or with the SDK's usual variables pointing at `fake`."""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "ANTHROPIC_"))}
    return subprocess.Popen(
        [sys.executable, EXAMPLES / name, *arguments],
        env=own | (fake.environment() if fake else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(name, *arguments, fake=None):
    with start(name, *arguments, fake=fake) as process:
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(name, process.returncode, out, err)

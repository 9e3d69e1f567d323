"""Every benchmark, in over an hour: sh run bench. Name some to run only those."""

import os
import subprocess
import sys

PYTHON = [sys.executable, "-W", "ignore", "-m"]
PIP = [*PYTHON, "pip", "install", "--quiet"]

# What each needs first.
BENCHMARKS = {
    "scorecard": [],
    "library": [],
    "sdks": [],
    "install": [],
    "growth": [],
    "audit": [[*PIP, "pandas", "duckdb"]],
    "redo": [["bash", ".ci/setup.d/20-models.sh"]],
    "gateway": [["bash", "benchmarks/gateway/setup.sh"]],
    "survival": [],
    "parts": [[*PYTHON, "benchmarks.models"]],
    "seams": [[*PYTHON, "benchmarks.models"]],
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"No such benchmark: {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", LITELLM_LOCAL_MODEL_COST_MAP="True")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Start-up is timed with bytecode cached.
    failed = []
    for name in names or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        commands = [*BENCHMARKS[name], [*PYTHON, f"benchmarks.{name}"]]
        if any(subprocess.run(command).returncode for command in commands):
            failed.append(name)
    sys.exit(f"Failed, or missed a target: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Clean environments outside the checkout, from a built wheel and from a git URL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lastword.testing import TEXT, FakeProvider
from tests.docs.test_manual import examples
from tests.support import needs
from tests.support.wire import chat

ROOT = Path(__file__).parents[1]
# A command for each extra. The gateway's stops at a config that is wrong on purpose.
COMMANDS = {
    "demo": (["demo"], 0),
    "gateway": (["serve", "--config", "wrong.toml"], 2),
    "report": (["audit", "response.json", "--html", "report.html"], 0),
}


@pytest.fixture(scope="module")
def uv(machines_certificates):
    return needs.program("uv", Path(sys.executable).parent)


@pytest.fixture(scope="module")
def wheel(uv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def installed(uv, folder, *requirements):
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
    python = folder / "venv" / "bin" / "python"
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, *requirements], check=True)
    (folder / "response.json").write_text(json.dumps(chat()))
    (folder / "wrong.toml").write_text("no_such_key = 1")

    def run(program, *arguments, **environment):
        command, variables = [python.with_name(program), *arguments], os.environ | environment
        return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "extra", ["", *(pytest.param(name, marks=pytest.mark.slow) for name in COMMANDS)]
)
def test_each_extra_alone(uv, wheel, tmp_path, extra):
    run = installed(uv, tmp_path, f"{wheel}[{extra}]" if extra else wheel)
    assert run("lastword", "diagnose", "response.json").returncode == 0
    assert json.loads(run("lastword", "audit", "response.json", "--json").stdout)["total"] == 1
    for name, (arguments, code) in COMMANDS.items():
        result = run("lastword", *arguments)
        hint = f'pip install ".[{name}]"' in result.stderr
        assert (result.returncode, hint) == ((code, False) if name == extra else (2, True)), result


def test_the_readmes_example_from_a_git_url(uv, tmp_path):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is no git checkout")
    run = installed(uv, tmp_path, f"lastword @ git+{ROOT.as_uri()}", "openai")
    with FakeProvider() as fake:
        result = run("python", "-c", examples(ROOT / "README.md")[0], **fake.environment())
    assert result.stdout.strip() == TEXT.strip(), result.stderr
    typed = "import importlib.resources as r; assert (r.files('lastword') / 'py.typed').is_file()"
    assert run("python", "-c", typed).returncode == 0

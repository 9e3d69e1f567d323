"""llama.cpp and Ollama on loopback, each serving a small real model.

Import the session fixtures `llama_cpp` and `ollama` into a test module or its conftest.
"""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from tests.support import needs

SMALL_MODEL = "models/SmolLM2-135M-Instruct.gguf"

_TURN = "{{- range $i, $m := .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}"
OLLAMA_TEMPLATES = {
    # Leaves a last assistant turn open, so that the model goes on with it.
    "smol-prefill": _TURN
    + "{{ if ne (len (slice $.Messages $i)) 1 }}<|im_end|>\n"
    + '{{ else if ne .Role "assistant" }}<|im_end|>\n<|im_start|>assistant\n{{ end }}{{ end }}',
    # Closes every turn, as the template that Ollama picks by itself does.
    "smol-no-prefill": _TURN + "<|im_end|>\n{{ end }}<|im_start|>assistant\n",
}


class ModelServer(NamedTuple):
    url: str
    """Without a path: add `/v1` for the OpenAI routes."""
    model: str
    """Honours prefill, unless the server was started with an option against it."""
    model_ignoring_prefill: str | None = None
    process: subprocess.Popen | None = None


# Both read the prompt a token at a time: in batches, greedy output varies with the prompt cache.
@pytest.fixture(scope="session")
def llama_cpp(tmp_path_factory):
    with serve_llama_cpp(tmp_path_factory.mktemp("llama.cpp"), SMALL_MODEL, "-ub", "1") as server:
        yield server


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    with serve_ollama(tmp_path_factory.mktemp("ollama"), SMALL_MODEL, batch=1) as server:
        yield server


@contextmanager
def serve_llama_cpp(folder, model, *options, port=None):
    port = port or _free_port()
    command = [
        needs.program("llama-server", "llama.cpp/bin"),
        *("-m", needs.tool_path(model), "--alias", "smol", "--host", "127.0.0.1"),
        *("--port", str(port), "-t", "1", "-tb", "1", "-c", "1024", "-np", "1"),
        *("--cache-ram", "0", "--offline", "--no-webui", *options),
    ]
    url = f"http://127.0.0.1:{port}"
    with _running(command, os.environ, folder, f"{url}/health") as process:
        yield ModelServer(url, "smol", process=process)


@contextmanager
def serve_ollama(folder, model, batch=512, templates=OLLAMA_TEMPLATES, window=1024, parallel=1):
    """Serves the model under each of the templates' names."""
    program = needs.program("ollama", "ollama/bin")
    weights = needs.tool_path(model)
    url = f"http://127.0.0.1:{_free_port()}"
    env = os.environ | {
        "HOME": str(folder),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_REMOTES": "127.0.0.1",
        "OLLAMA_KEEP_ALIVE": "-1",
        "OLLAMA_NUM_PARALLEL": str(parallel),
    }
    with _running([program, "serve"], env, folder, f"{url}/api/version"):
        for name, template in templates.items():
            modelfile = folder / name
            modelfile.write_text(
                f'FROM {weights}\nTEMPLATE """{template}"""\n'
                "PARAMETER stop <|im_end|>\nPARAMETER num_thread 1\n"
                f"PARAMETER num_ctx {window}\nPARAMETER repeat_penalty 1.0\n"
                f"PARAMETER num_batch {batch}\n"
            )
            create = [program, "create", name, "-f", modelfile]
            subprocess.run(create, env=env, check=True, capture_output=True)
        yield ModelServer(url, *templates)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, env, folder, ready_url):
    log = folder / "server.log"
    env = {**env, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + 120
        while not _answers(ready_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _answers(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=5):
            return True
    except OSError:
        return False

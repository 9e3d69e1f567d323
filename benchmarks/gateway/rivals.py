"""Starts each gateway on loopback with one worker, in front of the upstream."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import lastword

TOOLS = Path(os.environ.get("LASTWORD_TOOLS") or Path.home() / ".cache" / "lastword")
KEY = "sk-dummy-benchmark-key-0123456789"
MODEL = "gpt-4o-mini"
CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
_OWN_NAMES = {"tensorzero": ("/openai" + CHAT, f"tensorzero::model_name::{MODEL}")}

# Portkey has no option for its address, and would listen on every interface.
_LOOPBACK_ONLY = """
const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest.filter((a) => typeof a === "function"));
};
"""
_START_TENSORZERO = """
import signal, tensorzero
gateway = tensorzero._start_http_gateway(
    config_file="tensorzero.toml", clickhouse_url=None, postgres_url=None, valkey_url=None,
    async_setup=False,
)
print("port", gateway.base_url.split(":")[2].split("/")[0], flush=True)
signal.pause()
"""
_LITELLM_LOOKUPS = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "BLOG_POSTS",
    "AUTOROUTER_PRESETS",
    "POLICY_TEMPLATES",
)
_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1",
    "TOKIO_WORKER_THREADS": "1",
    **{f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_LOOKUPS},
}


class Rival:
    def __init__(self, name, port, pid=None, version="", headers=None, path=CHAT):
        self.name, self.port, self.pid, self.version = name, port, pid, version
        self.path, self.model = _OWN_NAMES.get(name, (path, MODEL))
        self.url = f"http://127.0.0.1:{port}{self.path}"
        self.headers = {
            "authorization": f"Bearer {KEY}",
            "content-type": "application/json",
            "accept-encoding": "identity",
            **(headers or {}),
        }

    def _processes(self):
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]

    def cpu(self):
        """Seconds in all threads, from each process's own CPU clock."""
        return sum(time.clock_gettime((~each.pid << 3) | 2) for each in self._processes())

    def megabytes(self):
        return sum(each.memory_info().rss for each in self._processes()) / 1e6


def _lastword(folder, port, upstream):
    # Unlike the others, it keeps its log line for each call, and counts its metrics.
    command = [sys.executable, "-m", "lastword", "serve", "--upstream", upstream]
    return [*command, "--port", str(port), "--admin-port", "0"], {}, lastword.__version__, {}


def _nginx(folder, port, upstream):
    program = _installed(shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin") or "nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; worker_rlimit_nofile 16384;
        events {{ worker_connections 8192; }}
        http {{
          access_log off; client_max_body_size 0; client_body_buffer_size 2m;
          {"".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)}
          upstream u {{ server {upstream.removeprefix("http://")} max_fails=0; keepalive 256; }}
          server {{
            listen 127.0.0.1:{port} backlog=4096;
            location / {{
              proxy_pass http://u; proxy_http_version 1.1; proxy_buffering off;
              proxy_set_header Connection "";
            }}
          }}
        }}""")
    version = subprocess.run([program, "-v"], capture_output=True, text=True).stderr
    command = [program, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    return command, {}, version.partition("/")[2].strip(), {}


def _portkey(folder, port, upstream):
    package = _installed(TOOLS / "portkey/node_modules/@portkey-ai/gateway")
    (folder / "loopback.cjs").write_text(_LOOPBACK_ONLY)
    command = ["node", "-r", folder / "loopback.cjs", package / "build/start-server.js"]
    return (
        [*command, f"--port={port}", "--headless"],
        {"NODE_ENV": "production"},
        json.loads((package / "package.json").read_text())["version"],
        {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{upstream}/v1"},
    )


def _litellm(folder, port, upstream, rust=False):
    environment = "litellm-rust" if rust else "litellm-proxy"
    program = _installed(TOOLS / environment / "bin/litellm")
    route = {"model": f"openai/{MODEL}", "api_base": f"{upstream}/v1", "api_key": "dummy"}
    if rust:
        route |= {"model": "anthropic/claude-haiku-4-5", "api_base": upstream}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": route}],
        "general_settings": {"master_key": KEY},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return (
        [program, "--config", folder / "config.yaml", "--host", "127.0.0.1", "--port", str(port)],
        {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION", "LITELLM_RUST_FIRST": str(rust)},
        _version(environment, "litellm"),
        {},
    )


def _vllm_router(folder, port, upstream):
    command = [_installed(TOOLS / "vllm-router/bin/vllm-router"), "--worker-urls", upstream]
    command += ["--host", "127.0.0.1", "--port", str(port), "--policy", "round_robin"]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(_free_port())]
    return [*command, "--log-level", "error"], {}, _version("vllm-router", "vllm_router"), {}


def _tensorzero(folder, port, upstream):
    (folder / "tensorzero.toml").write_text(f"""
        [gateway]
        disable_pseudonymous_usage_analytics = true
        observability.enabled = false
        [models.{MODEL}]
        routing = ["local"]
        [models.{MODEL}.providers.local]
        type = "openai"
        model_name = "{MODEL}"
        api_base = "{upstream}/v1"
        api_key_location = "none"
        """)
    command = [_installed(TOOLS / "tensorzero/bin/python"), "-c", _START_TENSORZERO]
    return command, {"RUST_LOG": "error"}, _version("tensorzero", "tensorzero"), {}


def _bare(server, client, folder, port, upstream):
    python = _installed(TOOLS / "http-libraries/bin/python")
    command = [
        python,
        "-P",
        Path(__file__).with_name("bare.py"),
        server,
        client,
        str(port),
        upstream,
    ]
    versions = dict.fromkeys(_version("http-libraries", name) for name in (server, client))
    return command, {}, " + ".join(versions), {}


RIVALS = {
    "lastword": _lastword,
    "nginx": _nginx,
    "vllm-router": _vllm_router,
    "tensorzero": _tensorzero,
    "portkey": _portkey,
    "litellm": _litellm,
}
# LiteLLM's Rust gateway serves only Anthropic's API, so it has a part of its own.
ON_MESSAGES = {"lastword": _lastword, "litellm-rust": partial(_litellm, rust=True)}
# These are measured only when they are named.
BARE = {
    f"{server}+{client}": partial(_bare, server, client)
    for server in ("aiohttp", "uvicorn", "granian", "httpunk")
    for client in ("aiohttp", "pyreqwest", "httpunk")
}


def _version(environment, package):
    (installed,) = TOOLS.glob(f"{environment}/lib/*/site-packages/{package}-*.dist-info")
    return re.search(r"-(.+)\.dist-info", installed.name)[1]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def _wait_for(pattern, log, process):
    while not (found := re.search(pattern, log.read_bytes())):
        assert process.poll() is None, "it did not start"
        time.sleep(0.1)
    return found[1]


def _installed(path):
    if not Path(path).exists():
        sys.exit(
            f"{path} is missing. Run .ci/setup.d/40-gateway.sh and benchmarks/gateway/setup.sh"
        )
    return Path(path)


@contextmanager
def started(name, upstream_port, path=CHAT):
    port = _free_port()
    with TemporaryDirectory() as folder, open(f"{folder}/log", "wb") as log:
        upstream = f"http://127.0.0.1:{upstream_port}"
        command, settings, version, headers = (RIVALS | ON_MESSAGES | BARE)[name](
            Path(folder), port, upstream
        )
        # None of the caller's keys, proxies or callbacks reach it.
        environment = {"PATH": os.environ["PATH"], "HOME": folder, **_OFFLINE, **settings}
        if name == "lastword":
            environment["PYTHONPATH"] = str(Path(lastword.__file__).parents[1])
        process = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            if name == "tensorzero":  # It takes a loopback port of its own choice.
                port = int(_wait_for(rb"port (\d+)\n", Path(log.name), process))
            yield Rival(name, port, process.pid, version, headers, path)
        finally:
            if process.poll() is not None:
                print(f"{name} ended early:\n{Path(log.name).read_text()[-2000:]}", file=sys.stderr)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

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
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import lastword

TOOLS = Path(os.environ.get("LASTWORD_TOOLS") or Path.home() / ".cache" / "lastword")
KEY = "sk-dummy-benchmark-key-0123456789"
MODEL = "gpt-4o-mini"

# Portkey has no option for its address, and would listen on every interface.
_LOOPBACK_ONLY = """
const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest.filter((a) => typeof a === "function"));
};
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
    **{f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_LOOKUPS},
}


class Rival:
    def __init__(self, name, port, pid=None, version="", headers=None):
        self.name, self.port, self.pid, self.version = name, port, pid, version
        self.url = f"http://127.0.0.1:{port}/v1/chat/completions"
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


def _litellm(folder, port, upstream):
    program = _installed(TOOLS / "litellm-proxy/bin/litellm")
    route = {"model": f"openai/{MODEL}", "api_base": f"{upstream}/v1", "api_key": "dummy"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": route}],
        "general_settings": {"master_key": KEY},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    (installed,) = TOOLS.glob("litellm-proxy/lib/*/site-packages/litellm-*.dist-info")
    return (
        [program, "--config", folder / "config.yaml", "--host", "127.0.0.1", "--port", str(port)],
        {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"},
        re.search(r"-(.+)\.dist-info", installed.name)[1],
        {},
    )


RIVALS = {"lastword": _lastword, "nginx": _nginx, "portkey": _portkey, "litellm": _litellm}


def _installed(path):
    if not Path(path).exists():
        sys.exit(
            f"{path} is missing. Run .ci/setup.d/40-gateway.sh and benchmarks/gateway/setup.sh"
        )
    return Path(path)


@contextmanager
def started(name, upstream_port):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with TemporaryDirectory() as folder, open(f"{folder}/log", "wb") as log:
        upstream = f"http://127.0.0.1:{upstream_port}"
        command, settings, version, headers = RIVALS[name](Path(folder), port, upstream)
        # None of the caller's keys, proxies or callbacks reach it.
        environment = {"PATH": os.environ["PATH"], "HOME": folder, **_OFFLINE, **settings}
        process = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            yield Rival(name, port, process.pid, version, headers)
        finally:
            if process.poll() is not None:
                print(f"{name} ended early:\n{Path(log.name).read_text()[-2000:]}", file=sys.stderr)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

"""`lastword serve` as a real process on loopback."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

PATIENCE = 60


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Gateway:
    def __init__(self, process, log_file):
        self.process, self.log_file = process, log_file
        started = wait_for(self._started)
        self.url, self.admin = started["url"], started["admin"]
        self.port = int(self.url.rpartition(":")[2])

    def _started(self):
        assert self.process.poll() is None, self.log_file.read_text()
        return next((line for line in self.log() if "url" in line), None)

    def log(self):
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1]]

    def lines(self, **wanted):
        return [line for line in self.log() if wanted.items() <= line.items()]

    def line(self, **wanted):
        (found,) = wait_for(lambda: self.lines(**wanted))
        return found

    def samples(self, name, **wanted):
        text = httpx.get(f"{self.admin}/metrics", trust_env=False).text
        return [
            sample
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and wanted.items() <= sample.labels.items()
        ]

    def metric(self, name, **wanted):
        return sum(sample.value for sample in self.samples(name, **wanted))

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def raw(self, request):
        """Everything that comes back for these bytes, until the gateway closes."""
        with self.connect() as connection:
            connection.sendall(request)
            return b"".join(iter(lambda: connection.recv(65536), b""))


@contextmanager
def running(folder, *options, config=None):
    command = [sys.executable, "-m", "lastword", "serve", "--port", "0", "--admin-port", "0"]
    folder.mkdir(exist_ok=True)
    if config is not None:
        (folder / "gateway.toml").write_text(config)
        command += ["--config", folder / "gateway.toml"]
    log_file = folder / "gateway.log"
    with log_file.open("wb") as log:
        process = subprocess.Popen([*command, *map(str, options)], stderr=log, cwd=folder)
    try:
        gateway = Gateway(process, log_file)
        yield gateway
    finally:
        for number in (signal.SIGTERM, signal.SIGINT):
            process.send_signal(number)
        try:
            process.wait(20)
        finally:
            process.kill()
    assert not gateway.lines(error="internal_error"), gateway.lines(level="error")

"""A gateway on loopback for one command."""

import json
import secrets
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from lastword.config import ConfigError
from lastword.launch.redirects import Redirect
from lastword.launch.tally import Kind, Sheet, origin_of

_LOOPBACK = "127.0.0.1"
_PATIENCE_AT_END = 10


class PrivateGateway:
    """Owns the gateway's process, and counts the calls in its log."""

    def __init__(
        self, redirects: Sequence[Redirect], settings: Mapping[str, Any], folder: str
    ) -> None:
        """`settings` are the config file's, less those that say where to listen and to forward."""
        # Other users of the machine cannot guess the path, so cannot spend a fallback's key.
        token = secrets.token_hex(8)
        prefixes = {each.variable: f"/{token}/{n}" for n, each in enumerate(redirects)}
        upstreams = [
            {"prefix": prefixes[each.variable] + path, "url": url, "proxy": _proxy_for(url)}
            for each in redirects
            for path, url in each.routes.items()
        ]
        timeouts = {**settings.get("timeouts", {}), "drain": 0, "drain_delay": 0}
        table = {**settings, "upstreams": upstreams, "timeouts": timeouts}
        file = Path(folder, "gateway.toml")
        file.write_text("\n".join(_toml_pairs(table)), encoding="utf-8")
        # In a session of its own, it does not get the terminal's signals.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lastword", "serve", "--config", file, "--port", "0"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = self._process.pid
        try:
            url = self._await_url(file)
        except BaseException:
            self._process.kill()
            raise
        self.variables = {name: url + prefix for name, prefix in prefixes.items()}
        """What the command's environment needs to use it."""
        if getproxies().keys() & {"http", "all"}:
            exempt = ",".join(filter(None, (getproxies().get("no"), _LOOPBACK)))
            self.variables |= {"no_proxy": exempt, "NO_PROXY": exempt}
        self._counter = Thread(target=self._count, args=[Sheet(folder)], daemon=True)
        self._counter.start()

    def stop(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_PATIENCE_AT_END)
        self._process.kill()
        self._counter.join()

    def _await_url(self, file: Path) -> str:
        line = b""
        for line in self._process.stderr or ():
            if (entry := _entry(line)).get("message") == "Listening.":
                return str(entry["url"])
        cause = line.decode(errors="replace").strip().removeprefix("lastword: ")
        raise ConfigError(f"the gateway did not start: {cause.removeprefix(f'{file}: ')}")

    def _count(self, sheet: Sheet) -> None:
        for entry in map(_entry, self._process.stderr or ()):
            if entry.get("outcome") == "unguarded":
                path = entry["path"].split("/", 3)[-1]  # Without our prefix.
                sheet.add(Kind(f"{entry['method']} {entry['upstream']}/.../{path}", "unread"))
            elif "outcome" in entry:
                origin = origin_of(entry.get("label"), entry.get("model"), entry["upstream"])
                sheet.add(Kind(origin, entry["outcome"], entry["first"]))


def _entry(line: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(entry := json.loads(line), dict):
            return entry
    return {}


def _proxy_for(url: str) -> str | None:
    """The proxy through which the command itself would have gone."""
    place, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(place.scheme) or proxies.get("all")
    if not proxy or place.hostname in (_LOOPBACK, "localhost", "::1") or proxy_bypass(place.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _toml_pairs(table: Mapping[str, Any]) -> list[str]:
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_toml_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")

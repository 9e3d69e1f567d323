"""Which base-URL variables to point at the private gateway, and where it sends each on."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from lastword.profiles.base_urls import BASE_URLS, BaseUrl

_DOTENV_FILES = (".env", ".env.local")


class Redirect(NamedTuple):
    variable: str
    routes: dict[str, str]
    """From a path under the variable's new value to the URL that it stands for."""


class Skipped(NamedTuple):
    variable: str
    why: str


def redirects(environment: Mapping[str, str], folder: Path) -> Iterator[Redirect | Skipped]:
    """`folder` is the command's working directory."""
    in_dotenv = _dotenv_names(folder)
    for entry in BASE_URLS:
        name = entry.variable
        if value := environment.get(name, "").strip():
            url = _plain_url(entry, value)
            why = "it is not an http(s) URL without a user or a query"
            yield Redirect(name, {"": url}) if url else Skipped(name, why)
        elif name in in_dotenv:
            # A loader keeps a variable that is set, so ours would send these calls to the default.
            yield Skipped(name, "a .env file sets it. Export it first")
        elif entry.default and not any(
            environment.get(n) or n in in_dotenv for n in entry.yields_to
        ):
            routes = {"": entry.default}
            if entry.unversioned:
                routes[entry.unversioned] = f"{entry.default}/v1{entry.unversioned}"
            yield Redirect(name, routes)


def _plain_url(entry: BaseUrl, value: str) -> str | None:
    with suppress(ValueError):
        place = urlsplit(url := entry.url_in(value))
        is_web = place.scheme in ("http", "https") and place.hostname and place.port != 0
        if is_web and not re.search(r"[\s?#]", url) and "@" not in place.netloc:
            return url
    return None


def _dotenv_names(folder: Path) -> set[str]:
    """Only the names are read."""
    names: set[str] = set()
    for file in (folder / name for name in _DOTENV_FILES):
        with suppress(OSError):
            text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
            names.update(re.findall(r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=", text))
    return names

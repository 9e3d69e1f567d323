"""Which base-URL variables to point at the private gateway, and where it sends each on."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from lastword.profiles.base_urls import BASE_URLS, BaseUrl

_DOTENV_FILES = (".env", ".env.*", "*.env")
_ONLY_SAMPLES = (".example", ".sample", ".template", ".dist")
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*+(?:export[ \t]+)?(\w++)[ \t]*+[=:]")
_LARGEST_DOTENV = 2**20


class Redirect(NamedTuple):
    variable: str
    routes: dict[str, str]
    """From a path under the variable's new value to the URL that it stands for."""


class Skipped(NamedTuple):
    variable: str
    why: str


def redirects(
    environment: Mapping[str, str], folder: Path, command: Sequence[str] = ()
) -> Iterator[Redirect | Skipped]:
    """`folder` is the command's working directory."""
    in_dotenv = _names_in(_dotenv_files(environment, folder.absolute(), command))
    for entry in BASE_URLS:
        name = entry.variable
        if value := environment.get(name, "").strip():
            url = _plain_url(entry, value)
            why = "it is not an http(s) URL without a user or a query"
            yield Redirect(name, {"": url}) if url else Skipped(name, why)
        elif name in in_dotenv:
            # A loader keeps a variable that is set, so ours would send these calls to the default.
            yield Skipped(name, f"{in_dotenv[name]} sets it. Export it first")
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


def _dotenv_files(
    environment: Mapping[str, str], folder: Path, command: Sequence[str]
) -> set[Path]:
    """Where loaders look: by the program, in the working directory, above both, or as told."""
    words = [word.rpartition("=")[2] for word in command]
    named = [folder / word for word in words if os.path.isfile(folder / word)]
    files = {file for file in named if "env" in file.name}
    files.add(folder / environment.get("DOTENV_CONFIG_PATH", ".env"))
    for place in {folder, *folder.parents, *(above for file in named for above in file.parents)}:
        with suppress(OSError):
            files.update(file for pattern in _DOTENV_FILES for file in place.glob(pattern))
    return {file for file in files if file.suffix not in _ONLY_SAMPLES}


def _names_in(files: Iterable[Path]) -> dict[str, Path]:
    """Each variable, and a file that sets it. Only the names are kept."""
    names: dict[str, Path] = {}
    for file in sorted(filter(os.path.isfile, files)):
        with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as opened:
            found = _ASSIGNMENT.findall(opened.read(_LARGEST_DOTENV))
            names.update(dict.fromkeys(found, file))
    return names

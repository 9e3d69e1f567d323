"""The entries of an HTTP archive, as browsers and proxies write them."""

import base64
from urllib.parse import unquote, urlsplit

from lastword.audit.answer import Unreadable, count_of
from lastword.audit.formats.exchange import Exchange, origin_of
from lastword.diagnosis import read_body
from lastword.dialects import may_generate, request_for
from lastword.dialects.request import Route
from lastword.jsontext import Json, dig


def fits(record: Json) -> bool:
    return "startedDateTime" in record and isinstance(record.get("request"), dict)


def read(entry: Json) -> Exchange | None:
    url, response = str(entry["request"].get("url")), entry["response"]
    route = Route(origin_of(url), unquote(urlsplit(url).path))
    dialects = may_generate(route.path)
    if entry["request"].get("method") != "POST" or not dialects:
        return None
    dialect, request = dialects[0], None
    if sent := dig(entry, "request", "postData", "text"):
        if not (found := request_for(route, sent.encode(errors="replace"))):
            return None
        dialect, request = found
    status = count_of(response.get("status"))
    if status and 300 <= status < 400:
        return None
    # DevTools and Playwright each have a field for a transfer that failed.
    failure = response.get("_error") or response.get("_failureText")
    if body := _body(response):
        reader = read_body(body, None, status, dialect)
    elif status and status >= 400:
        reader = read_body(b"{}", dialect, status)
    elif failure or not status:
        reader = dialect.reader()
    else:
        raise Unreadable("a HAR entry without its response; save the archive with content")
    milliseconds = entry.get("time")
    return Exchange(
        reader,
        request,
        time=entry["startedDateTime"],
        upstream=route.upstream,
        duration=milliseconds / 1000 if isinstance(milliseconds, int | float) else None,
        streamed=bool(body and request and request.stream),
        left=failure in ("net::ERR_ABORTED", "NS_BINDING_ABORTED"),
    )


def _body(response: Json) -> bytes:
    text: str = dig(response, "content", "text") or ""
    if dig(response, "content", "encoding") == "base64":
        return base64.b64decode(text)
    return text.encode(errors="replace")

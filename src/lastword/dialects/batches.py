"""The lines of batch jobs' files: where each format keeps the id, the request and the response."""

from contextlib import suppress
from typing import Any, NamedTuple

from lastword.dialects.problems import has_error, problem_in
from lastword.dialects.route import Route
from lastword.jsontext import Json, dig, loads

# In order of precedence. Vertex has no id of its own, and returns any field that it was given.
_ID_FIELDS = ("custom_id", "key", "id")
_ID_PLACES = (*((field,) for field in _ID_FIELDS), ("request", "labels", "custom_id"))
_REQUEST_FIELDS = ("body", "params", "request")
_NOT_RUN = ("expired", "canceled", "batch_expired", "batch_cancelled")
_GRPC_CANCELLED = 1
_GRPC_STATUSES = {3: 400, 5: 404, 6: 409, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}


class BatchResponse(NamedTuple):
    """A result as the HTTP response that it stands for."""

    status: int | None
    """None if the batch ended before the request was run."""
    body: Any = None


def id_of(line: Json) -> str | None:
    """The id of a request's line or of a result's."""
    for place in _ID_PLACES:
        if type(name := dig(line, *place)) in (str, int) and name != "":
            return str(name)
    return None


def is_result(line: Json) -> bool:
    has_outcome = "response" in line or "error" in line or "status" in line
    return has_outcome or isinstance(dig(line, "result", "type"), str)


class RequestLine:
    """One line of a batch's input. It owns the envelope that requests and results are put in."""

    def __init__(self, line: Json) -> None:
        """Raises ValueError, saying what the line lacks."""
        field = next((name for name in _REQUEST_FIELDS if isinstance(line.get(name), dict)), None)
        if "response" in line or dig(line, "result", "type"):
            raise ValueError("is a result. Give the batch's input first, and then its results")
        if field is None:
            raise ValueError(f"has no request in {_either(_REQUEST_FIELDS)}")
        if (name := id_of(line)) is None:
            raise ValueError(f"has no id in {_either(_ID_FIELDS)}, so no result can be matched")
        self.id, self._line, self._field = name, line, field
        self.body: Json = line[field]

    @property
    def _id_field(self) -> str | None:
        return next((key for key in _ID_FIELDS if str(self._line.get(key)) == self.id), None)

    @property
    def route(self) -> Route:
        """Where the request would go on its own. No format says which host runs the batch."""
        if isinstance(url := self._line.get("url"), str):
            return Route("", url.partition("?")[0])
        if self._field == "params" or "anthropic_version" in self.body:
            return Route("", "/v1/messages")
        if "contents" in self.body:
            return Route("", "/v1beta/models/unknown:generateContent")
        return Route("", "/v1/chat/completions" if "messages" in self.body else "")

    def asking(self, body: Json, name: str) -> Json:
        """A line like this one, with another request, and perhaps another id."""
        renamed = {} if name == self.id else {self._id_field or "key": name}
        return self._line | renamed | {self._field: body}

    def answered(self, result: Json, body: Json) -> Json:
        """A result's line, changed to answer this request with this body."""
        line = dict(result)
        if self._id_field:
            line[self._id_field] = self._line[self._id_field]
        else:
            line.pop("key", None)
        if "request" in result:
            line["request"] = self.body
        if "result" in result:
            return line | {"result": result["result"] | {"message": body}}
        if _is_http(result.get("response")):
            return line | {"response": result["response"] | {"body": body}}
        return line | {"response": body}


def response_in(result: Json) -> BatchResponse:
    if isinstance(outcome := result.get("result"), dict):
        if outcome.get("type") in _NOT_RUN:
            return BatchResponse(None)
        message = outcome.get("message")
        return BatchResponse(200, message) if message else _failure(outcome.get("error"))
    response, status = _decoded(result.get("response")), None
    if _is_http(response):
        response, status = _decoded(response.get("body")), response.get("status_code")
    if type(status) is int and status >= 400:
        return BatchResponse(status, response or {"error": result.get("error")})
    if has_error(result) or not response:
        return _failure(result.get("error") or result.get("status"))
    return BatchResponse(200, response)


def _is_http(response: Any) -> bool:
    return isinstance(response, dict) and ("status_code" in response or "body" in response)


def _failure(error: Any) -> BatchResponse:
    """For an error that comes with no HTTP status."""
    if isinstance(error, str) and "{" in error:  # As in `Bad Request: {"error": ...}`.
        error = _decoded(error[error.index("{") :])
    code = dig(error, "code")
    if code in (*_NOT_RUN, _GRPC_CANCELLED):
        return BatchResponse(None)
    problem = problem_in(error)
    status = problem.status or (_GRPC_STATUSES.get(code) if type(code) is int else None)
    body = error if isinstance(error, dict) and "error" in error else {"error": error}
    return BatchResponse(status or (500 if problem.meaning.transient else 400), body)


def _decoded(value: Any) -> Any:
    """A warehouse's export holds objects as JSON text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return loads(value)
    return value


def _either(fields: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in fields[:-1]) + f' or "{fields[-1]}"'

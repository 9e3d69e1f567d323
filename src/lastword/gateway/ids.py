"""The ids by which a call is found again: ours, the client's, and its trace's."""

import re
from collections.abc import Mapping
from random import getrandbits

from lastword.record import CallIds

_REQUEST_IDS = (
    "x-request-id",
    "x-client-request-id",
    "x-correlation-id",
    "x-ms-client-request-id",
    "amz-sdk-invocation-id",
)
# Both go into logs, so anything that does not look like an id is left out.
_is_request_id = re.compile(r"[\w.:=+/|-]{1,200}", re.ASCII).fullmatch
_is_traceparent = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}").fullmatch


def ids_of(headers: Mapping[str, str]) -> CallIds:
    request_id = next(filter(None, map(headers.get, _REQUEST_IDS)), None)
    traceparent = headers.get("traceparent")
    return CallIds(
        call=f"{getrandbits(64):016x}",
        request=request_id if request_id and _is_request_id(request_id) else None,
        traceparent=traceparent if traceparent and _is_traceparent(traceparent) else None,
    )

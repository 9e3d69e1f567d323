"""Tells whether a request is for a generation, by its path or else by its body."""

import logging

from aiohttp import web

from lastword.dialects import Dialect, is_unread_generation, may_generate, request_for
from lastword.dialects.request import Request, Route
from lastword.gateway.admission import Share, has_few_values
from lastword.gateway.bodies import read_body, readable
from lastword.gateway.client import ClientSide
from lastword.gateway.config import SizeLimits
from lastword.gateway.upstream import UpstreamSide
from lastword.telemetry.seen import Seen

log = logging.getLogger("lastword.gateway")
_unguarded_routes = Seen(100)


async def read_generation(
    client: ClientSide, upstream: UpstreamSide, limits: SizeLimits, share: Share
) -> tuple[tuple[Dialect, Request] | None, bool]:
    """Returns the generation, or else whether the request looks like one that no dialect reads.

    It reads the body into `upstream`, unless the head shows that there is no generation.
    """
    request, headers = client.request, upstream.headers
    served_by, _, path = upstream.destination
    method, query = request.method, request.raw_path.partition("?")[2]
    route = Route(served_by.origin, path, headers, query=query, method=method)
    if method == "POST" and may_generate(path):
        upstream.body = await read_body(client, limits, share)
        plain = await readable(upstream.body, headers.get("content-encoding", ""), limits, share)
    elif method == "POST" and _is_plain_json(request, limits):
        upstream.body = plain = await read_body(client, limits, share)
        if not await has_few_values(plain, limits, share):
            return None, False
    else:
        return None if request.body_exists else request_for(route, b""), False
    if (found := request_for(route, plain)) or not is_unread_generation(route, plain):
        return found, False
    if _unguarded_routes.is_new((route.upstream, path)):
        log.warning("A generation at %.200s is in no known dialect, so it is not guarded.", path)
    return None, True


def _is_plain_json(request: web.BaseRequest, limits: SizeLimits) -> bool:
    """Whether its head promises a body that can be read with no risk of refusing it."""
    headers = request.headers
    is_json = "json" in headers.get("content-type", "") and "content-encoding" not in headers
    return is_json and 0 < (request.content_length or 0) <= limits.body

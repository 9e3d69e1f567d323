"""Passes what a call comes to on to its client: an answer, the upstream's error, or a verdict."""

from collections.abc import Awaitable
from typing import cast

from lastword.dialects.failures import INCOMPLETE, failure_for
from lastword.drivers.loop import Drive
from lastword.framing import ServerSentEvents
from lastword.gateway.client import ClientSide
from lastword.gateway.failures import UPSTREAM_ERRORS, unanswered
from lastword.gateway.headers import Headers, add_verdict, for_another_body
from lastword.gateway.upstream import UpstreamSide, on_first_replica
from lastword.repair.steps import Done, Then


async def deliver(drive: Drive, client: ClientSide, upstream: UpstreamSide, call_id: str) -> None:
    """A generation, which `drive` judges and repairs."""
    await drive.open()
    call, done = drive.call, drive.done
    headers = cast(Headers, drive.headers or Headers())
    if done and done.failed and not call.streaming:
        return await _fail(drive, done, client, call_id)
    if drive.status is None:
        raise unanswered(upstream.url, drive.broke)
    if call.streaming:
        headers = for_another_body(headers)
        headers.setdefault("X-Accel-Buffering", "no")  # For an nginx on its defaults.
        is_sse = headers.get("content-type", "").startswith(ServerSentEvents.content_type)
        keep_alive = call.dialect.keep_alive if is_sse and not call.policy.observing else b""
        client.stream_as(drive.status, headers, keep_alive)
    else:
        assert done
        if done.edited:
            headers = for_another_body(headers)
            headers["Content-Type"] = "application/json"
        add_verdict(headers, done)
        if done.then is Then.RERAISE:
            headers.popall("content-length", None)
        elif upstream.is_at_end:
            return await client.respond(drive.status, headers, done.out)
        client.stream_as(drive.status, headers)
    try:
        while data := await drive.read():
            await client.write(data)
    except Exception as error:
        return await _break_off(client, upstream, error)
    if drive.done and drive.done.failed:
        return await _fail(drive, drive.done, client, call_id)
    await client.finish()


async def pass_through(client: ClientSide, upstream: UpstreamSide) -> None:
    """Any other request, and its response, as they are."""
    request = client.request

    def send(url: str) -> Awaitable[tuple[int, Headers]]:
        body = upstream.body or (client.upload() if request.can_read_body else None)
        return upstream.request(request.method, url, upstream.headers, body, decode=False)

    try:
        head = await on_first_replica(upstream.destination.urls, send)
    except UPSTREAM_ERRORS as error:
        raise client.upload_error or unanswered(upstream.url, error) from None
    client.stream_as(*head)
    await client.open()
    try:
        while data := await upstream.read(None):
            await client.write(data)
    except Exception as error:
        return await _break_off(client, upstream, error)
    await client.finish()


async def _break_off(client: ClientSide, upstream: UpstreamSide, error: Exception) -> None:
    """The upstream's body broke off, so the client's does too."""
    if client.left or not upstream.cause_of(error):
        raise error
    await client.open()
    client.break_off()


async def _fail(drive: Drive, done: Done, client: ClientSide, call_id: str) -> None:
    call = drive.call
    failure = failure_for(call.dialect, done.ending, call.problem, call_id)
    if client.reply is None and not (call.streaming and failure.needs_stream):
        # The upstream's headers hold its request id and what is left of the rate limits.
        headers = for_another_body(Headers(drive.headers))
        headers["X-Should-Retry"] = "false"
        add_verdict(headers, done)
        await client.respond_json(INCOMPLETE, headers, failure.body)
    elif call.dialect.sdk_ignores_errors:
        await client.write(call.error_event(failure.body))
        client.break_off()
    else:
        await client.finish(call.error_event(failure.body))

"""What a client is told when there is no whole answer."""

import ssl

import aiohttp
from yarl import URL

from lastword.dialects import DIALECTS, Dialect
from lastword.jsontext import Json

UPSTREAM_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_USUAL_DIALECT = next(iter(DIALECTS.values()))


class GatewayError(Exception):
    """The gateway answers in the upstream's place."""

    def __init__(self, status: int, code: str, message: str, **headers: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = {name.replace("_", "-").title(): value for name, value in headers.items()}

    def body(self, dialect: Dialect | None, call_id: str) -> Json:
        message = f"lastword: {self} [call {call_id}]"
        return (dialect or _USUAL_DIALECT).error_body(self.status, self.code, message)


def unanswered(url: str, error: BaseException | None) -> GatewayError:
    """For an upstream that gave no response. Clients retry these, as they would without us.

    aiohttp's own messages are not used: they quote the URL, whose query may hold a key.
    """
    origin, reason = URL(url, encoded=True).origin(), getattr(error, "os_error", error)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return GatewayError(504, "upstream_timeout", f"connecting to {origin} timed out.")
    if isinstance(error, TimeoutError):
        return GatewayError(504, "upstream_timeout", f"{origin} did not answer in time.")
    if isinstance(error, aiohttp.ClientSSLError):
        reason = getattr(error, "certificate_error", reason)
        why = reason.verify_message if isinstance(reason, ssl.SSLCertVerificationError) else ""
        message = f"TLS with {origin} failed: {why or 'the handshake was refused'}."
        return GatewayError(502, "upstream_tls", message)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
        why = getattr(reason, "strerror", None) or "the connection was refused"
        return GatewayError(502, "upstream_unreachable", f"cannot connect to {origin}: {why}.")
    if isinstance(error, aiohttp.ClientResponseError):
        return GatewayError(502, "upstream_garbled", f"{origin} sent no valid HTTP response.")
    return GatewayError(502, "upstream_closed", f"{origin} hung up without an answer.")

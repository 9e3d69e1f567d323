"""AWS signs a request's body, so an edited request needs a signature of its own.

The SDKs that call AWS through another HTTP library all sign with botocore's `SigV4Auth` first.
Under `install` each such signer is remembered, and is found again by the signature that it made.
"""

import re
from typing import Any

SIGNATURE = re.compile(r"AWS4-\S+ Credential=([^/]+)/\d+/([^/]+)/([^/]+)/.*SignedHeaders=([^,]+)")
OF_THE_OLD_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token")

_MOST_SIGNERS = 1000
_signers: dict[tuple[str, ...], Any] = {}
"""By access key, region and service."""


def remember(signer: Any, request: Any) -> None:
    if found := SIGNATURE.match(request.headers.get("Authorization", "")):
        _signers[found.groups()[:3]] = signer
        if len(_signers) > _MOST_SIGNERS:
            _signers.pop(next(iter(_signers.copy())), None)


def forget() -> None:
    _signers.clear()


def again(
    method: str, url: str, headers: list[tuple[str, str]], body: bytes
) -> list[tuple[str, str]]:
    """The headers with a new signature; as they are if no signer that we know made the old one."""
    named = {name.lower(): value for name, value in headers}
    found = SIGNATURE.match(named.get("authorization", ""))
    if not (found and (signer := _signers.get(found.groups()[:3]))):
        return headers
    from botocore.awsrequest import AWSRequest

    # What was left out of the signature, such as a trace header, is for proxies to rewrite.
    covered = set(found[4].split(";")) - {*OF_THE_OLD_SIGNATURE, "x-amz-content-sha256"}
    signed = {name: value for name, value in named.items() if name in covered}
    request = AWSRequest(method, url, signed, body)
    if "x-amz-content-sha256" in named:
        request.headers["x-amz-content-sha256"] = signer.payload(request)
    signer.add_auth(request)
    renewed = {name.lower(): value for name, value in request.headers.items()}
    return [*(pair for pair in headers if pair[0].lower() not in renewed), *renewed.items()]

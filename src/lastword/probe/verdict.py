"""What follows from the checks: whose fault each is, and the Policy that the route needs."""

from typing import Any

from msgspec import structs

from lastword.probe.continuing import PREFILL, QUOTE
from lastword.probe.report import Check, Status
from lastword.probe.timeouts import EITHER, IDLE, TOTAL

_REQUESTS_UNDER_A_TOTAL_LIMIT = 8


def policy_for(checks: list[Check], reasons: dict[str, str]) -> dict[str, Any]:
    status = {check.name: check.status for check in checks}
    policy: dict[str, Any] = {"reasons": reasons} if reasons else {}
    ways = (status[PREFILL], status[QUOTE])
    if Status.OK not in ways and Status.UNDECIDED not in ways:
        # Text that the caller has cannot be continued, so none may go out before it is whole.
        policy["delivery"] = "buffered"
    elif Status.OK in ways and status.get(TOTAL) is Status.FAULT:
        # A long stream is cut again and again, and each piece is a request.
        policy["max_requests"] = _REQUESTS_UNDER_A_TOTAL_LIMIT
    return policy


def with_sides(route: list[Check], direct: list[Check]) -> list[Check]:
    behind = {check.name: check for check in direct}
    return [
        _limit_side(check, behind) if check.seconds else _side(check, behind.get(check.name))
        for check in route
    ]


def _side(check: Check, direct: Check | None) -> Check:
    if direct is None or check.status not in (Status.FAULT, Status.NOTE):
        return check
    if direct.status is check.status:
        return structs.replace(check, side="provider")
    if direct.status is not Status.OK:
        return check
    # To have no prefill is allowed; to take it away from a provider that has it is not.
    status = Status.FAULT if check.name == PREFILL else check.status
    return structs.replace(check, status=status, side="route")


def _limit_side(check: Check, behind: dict[str, Check]) -> Check:
    assert check.seconds
    kinds = (IDLE, TOTAL) if check.name == EITHER else (check.name,)
    alike = [behind[name] for name in {*kinds, EITHER} if name in behind]
    if any(abs((one.seconds or 0) - check.seconds) <= 0.15 * check.seconds for one in alike):
        return structs.replace(check, side="provider")
    held_out = [behind[name].seconds or behind[name].tested_seconds or 0 for name in kinds]
    return structs.replace(check, side="route") if min(held_out) > 1.15 * check.seconds else check

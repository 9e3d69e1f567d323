"""The guard that `install` gives one request: its policy, its label and its rules."""

from functools import partial
from typing import Any

from msgspec import structs

from lastword.dialects.guessing import may_be_applications_own
from lastword.dialects.request import Request, Route
from lastword.drivers.context import overrides
from lastword.drivers.intercept import Guard
from lastword.guarding import call_sites
from lastword.policy import Policy


def guard_for(
    route: Route, everything: tuple[Policy, Any] | None, litellm: Policy | None
) -> Guard | None:
    """`everything` is `install`'s policy and rules, and `litellm` is `guard_litellm`'s policy."""
    site = call_sites.current()
    by_litellm = "litellm" in site.packages or "litellm" in route.headers.get("user-agent", "")
    sdk = "litellm" if by_litellm else None
    policy, rules = everything or (None, ())
    if by_litellm and litellm:
        policy = litellm
    label = site.label if everything else None
    return Guard(policy, sdk, adapt=partial(_adapted, rules, label)) if policy else None


def _adapted(rules: Any, site: str | None, policy: Policy, request: Request) -> Policy:
    # Nobody has said that this client talks to a model, so the response has to show it.
    if may_be_applications_own(request) and not request.is_from_sdk:
        request.by_body_only = True
    if site and policy.label is None:
        policy = structs.replace(policy, label=site)
    label = (overrides.get() or {}).get("label")
    adapted: Policy = rules.apply(policy, request, label) if rules else policy
    return adapted

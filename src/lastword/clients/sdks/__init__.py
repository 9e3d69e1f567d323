"""One module for each SDK: where its client keeps its HTTP client.

Each has `guard_client(client, package, choose_policy)`, which returns None for an object of that
package that is no client.
"""

from collections.abc import Callable

from lastword.policy import Policy

ChoosePolicy = Callable[[Policy | None], Policy]
"""From the policy that the client already has, if it is guarded, to the one that it gets."""

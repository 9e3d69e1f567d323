"""The ollama SDK."""

import copy
from typing import Any

from lastword.guarding.sdks import ChoosePolicy, guarded_http


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    twin = copy.copy(client)
    twin._client = guarded_http(client._client, package, choose_policy)
    return twin

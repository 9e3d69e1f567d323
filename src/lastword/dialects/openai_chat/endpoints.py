"""How OpenAI's SDK builds a URL, which on Azure names the model and takes the key differently."""

import re
from urllib.parse import quote

from lastword.dialects.request import Request

_AZURE_BASE = re.compile(r"/openai(/deployments/[^/]+)?")


class OpenAIRequest(Request):
    """What chat, completion and response requests share."""

    ENDPOINT = re.compile(r"/((chat|fim|agents)/)?completions/?$|/responses/?$")

    def endpoint_under(self, prefix: str, model: str | None) -> str:
        endpoint = super().endpoint_under(prefix, model)
        if prefix == "/openai" and "/deployments/" in self.route.path:
            return f"/deployments/{quote(model or self.model or '', safe='')}{endpoint}"
        is_versioned = not self.ENDPOINT.search(self.route.path) or re.search(
            r"/v\d\w*(/openai)?$", prefix
        )
        return endpoint if is_versioned else self.profile.sdk_path_prefix + endpoint

    def keeps_parameter(self, name: str, prefix: str) -> bool:
        return name == "api-version" and _AZURE_BASE.fullmatch(prefix) is not None

    def key_header_under(self, prefix: str) -> tuple[str, str]:
        return ("api-key", "{}") if _AZURE_BASE.fullmatch(prefix) else self.KEY_HEADER

"""The environment variables from which SDKs take their base URL."""

from typing import NamedTuple
from urllib.parse import urlsplit


class BaseUrl(NamedTuple):
    """One variable, and where the SDKs that read it go without it."""

    variable: str
    default: str | None = None
    yields_to: tuple[str, ...] = ()
    """With one of these set, a program may go there, and a value for this one could divert it."""
    default_port: int | None = None
    """Set if the value may be a bare host."""
    unversioned: str = ""
    """A path that some SDKs ask for without `/v1`, since their own default ends in that."""

    def url_in(self, value: str) -> str:
        if self.default_port is None or "://" in value:
            return value
        place = urlsplit(f"//{value}")
        port = "" if place.port else f":{self.default_port}"
        return f"http://{'' if place.hostname else '127.0.0.1'}{place.netloc}{port}{place.path}"


BASE_URLS = (
    BaseUrl(
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        yields_to=("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"),
    ),
    BaseUrl("OPENAI_API_BASE"),
    BaseUrl("AZURE_OPENAI_ENDPOINT"),
    BaseUrl(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        yields_to=("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        unversioned="/messages",
    ),
    BaseUrl("ANTHROPIC_API_URL"),
    BaseUrl("ANTHROPIC_API_BASE"),
    BaseUrl("ANTHROPIC_VERTEX_BASE_URL"),
    BaseUrl("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    BaseUrl("GOOGLE_VERTEX_BASE_URL"),
    BaseUrl("GROQ_BASE_URL", "https://api.groq.com"),
    BaseUrl("TOGETHER_BASE_URL"),
    BaseUrl("CO_API_URL", "https://api.cohere.com"),
    BaseUrl("OLLAMA_HOST", "http://127.0.0.1:11434", default_port=11434),
)

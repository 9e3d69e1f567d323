"""Runs commands under `lastword run`, with a fake provider as the only server that they know."""

import os
import subprocess
import sys

from lastword.profiles.base_urls import BASE_URLS
from lastword.testing.dialects import sdk_environment

RUN = [sys.executable, "-m", "lastword", "run"]
PATIENCE = 150

_QUIET = {
    "AWS_ACCESS_KEY_ID": "fake",
    "AWS_SECRET_ACCESS_KEY": "fake",
    "AWS_DEFAULT_REGION": "us-east-1",
    "ANONYMIZED_TELEMETRY": "False",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}


def environment(fake, home, **more):
    """The fake is also the proxy for HTTPS, so no request can leave this machine."""
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    urls = {entry.variable: fake.url for entry in BASE_URLS} | sdk_environment(fake.url)
    own = {"HOME": str(home), "PROVIDER_URL": fake.url, "HTTPS_PROXY": fake.url}
    return inherited | urls | _QUIET | own | more


def finished(command, env, **options):
    options = {"input": "", "cwd": env["HOME"], "timeout": PATIENCE} | options
    return subprocess.run(command, env=env, capture_output=True, text=True, **options)

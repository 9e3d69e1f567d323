import gc
import logging
import os
import sys
from pathlib import Path

import certifi
import pytest

from lastword.repair import memory
from lastword.testing import FakeProvider

# No test may look for credentials, price lists or telemetry endpoints off this machine.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_AUTOROUTER_PRESETS="True",
    LITELLM_LOCAL_BLOG_POSTS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_POLICY_TEMPLATES="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)

# Tests start hundreds of Python processes. Without cached bytecode each compiles its SDK again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The SDKs' classes are millions of objects, which every full collection would walk.
gc.set_threshold(50_000, 20, 100)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait on a clock. Each worker loads every SDK."""
    return min((os.cpu_count() or 1) + 1, 8)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def one_certificate_authority(tmp_path_factory):
    """Each HTTP client parses the trusted certificates when it is made, and no test needs them."""
    first, end, _ = Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----\n")
    bundle = tmp_path_factory.mktemp("certificates") / "one.pem"
    bundle.write_text(first + end)
    machines = os.environ.get("SSL_CERT_FILE")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(bundle))
        patch.setattr(certifi, "where", lambda: str(bundle))
        yield machines


@pytest.fixture(scope="module")
def machines_certificates(one_certificate_authority):
    """For a module that installs packages, and so must trust their registry."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSL_CERT_FILE")
        if one_certificate_authority:
            patch.setenv("SSL_CERT_FILE", one_certificate_authority)
        yield


@pytest.fixture(autouse=True)
def default_log_level():
    """Commands quieten the logger for their process, which in a test is everyone's."""
    logging.getLogger("lastword").setLevel(logging.NOTSET)


@pytest.fixture
def fake():
    memory.forget()
    with FakeProvider(strict=True) as provider:
        yield provider

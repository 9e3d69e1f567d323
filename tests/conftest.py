import logging
import os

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


@pytest.fixture(autouse=True)
def default_log_level():
    """Commands quieten the logger for their process, which in a test is everyone's."""
    logging.getLogger("lastword").setLevel(logging.NOTSET)


@pytest.fixture
def fake():
    memory.forget()
    with FakeProvider(strict=True) as provider:
        yield provider

import httpx
import pytest

from tests.gateway.raw_upstream import raw_upstream
from tests.gateway.running import PATIENCE, free_port, running


@pytest.fixture(scope="session")
def _upstream():
    with raw_upstream() as server:
        yield server


@pytest.fixture
def upstream(_upstream):
    _upstream.clear()
    return _upstream


@pytest.fixture(scope="session")
def gateway(_upstream, tmp_path_factory):
    config = f"""
    [limits]
    body = 2_000_000
    event = 1_000_000
    held = 3_000_000

    [[upstreams]]
    url = "{_upstream.url}"

    [[upstreams]]
    prefix = "/team/"
    url = "{_upstream.url}/base"
    policy = {{ max_requests = 2, label = "team", abort_loops = true }}

    [[upstreams]]
    prefix = "/team/watched"
    url = "{_upstream.url}"
    policy = {{ observe = true }}

    [[upstreams]]
    prefix = "/dead"
    url = "http://127.0.0.1:{free_port()}"
    """
    with running(tmp_path_factory.mktemp("gateway"), config=config) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def hasty(_upstream, tmp_path_factory):
    """A gateway whose clocks run in fractions of a second."""
    config = "timeouts = { keep_alive = 0.05, silence = 1.5 }"
    folder = tmp_path_factory.mktemp("hasty")
    with running(folder, "--upstream", _upstream.url, config=config) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def http():
    with httpx.Client(timeout=PATIENCE, trust_env=False, verify=False) as client:
        yield client

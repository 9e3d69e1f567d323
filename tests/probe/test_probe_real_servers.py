"""What the probe finds on llama.cpp and Ollama."""

import pytest

from tests.probe.routes import STREAMING, Probed, nginx
from tests.support.model_servers import llama_cpp, ollama  # noqa: F401

pytestmark = [pytest.mark.real_model, pytest.mark.slow]

PATIENT = ("--patience", 60)
CUTS = {"cut_buffered", "cut_streamed"}


@pytest.mark.parametrize("name", ["llama_cpp", "ollama"])
def test_the_responses_route_calls_a_cut_completed(request, name):
    server = request.getfixturevalue(name)
    probed = Probed(f"{server.url}/v1/responses", *PATIENT, model=server.model)
    assert probed.named("fault") == CUTS
    assert '"completed"' in probed["cut_streamed"]["message"]
    assert probed["prefill"]["status"] == "ok"


def test_a_template_that_silently_ignores_prefill(ollama):  # noqa: F811
    probed = Probed(f"{ollama.url}/api/chat", *PATIENT, model=ollama.model_ignoring_prefill)
    assert "silently ignored" in probed["prefill"]["message"]
    assert probed.named("ok") >= CUTS
    assert not probed.named("fault")


def test_an_idle_limit_in_front_of_a_real_model(llama_cpp, tmp_path):  # noqa: F811
    with nginx(tmp_path, llama_cpp.url, STREAMING + "proxy_read_timeout 4s;") as url:
        probed = Probed(url, *PATIENT, "--max-wait", 6, model=llama_cpp.model)
    assert probed["idle_limit"]["seconds"] == pytest.approx(4, rel=0.2)
    assert probed["total_limit"]["status"] != "fault"
    assert probed["streaming"]["status"] == "ok"

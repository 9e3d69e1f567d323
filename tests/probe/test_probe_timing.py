"""Layers that hold chunks back or limit time, before the mock and before an ordinary server."""

import subprocess
import sys
import time

import pytest

from tests.probe.routes import (
    STREAMING,
    Probed,
    holding,
    layer,
    nginx,
    ordinary,
    total_limit,
)

LIMITS = {"idle_limit", "total_limit", "time_limit"}
SHORT_IDLE = STREAMING + "proxy_read_timeout 1s;"


@pytest.fixture(params=["mock", "ordinary"])
def upstream(request, fake):
    if request.param == "mock":
        yield fake.url
    else:
        with ordinary(0.008) as url:
            yield url


def limits_of(probed):
    return {name: probed[name]["seconds"] for name in probed.named("fault") & LIMITS}


def about(**limits):
    return pytest.approx(limits, rel=0.2)


def test_lastword_mock_passes_every_check():
    command = [sys.executable, "-m", "lastword", "mock", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mock:
        try:
            probed = Probed(mock.stdout.readline().split()[-1], "--max-wait", 1)
        finally:
            mock.terminate()
    assert probed.named("ok") == set(probed)


def test_a_well_configured_nginx(upstream, tmp_path):
    with nginx(tmp_path, upstream, STREAMING) as url:
        probed = Probed(url, "--max-wait", 1)
    assert not probed.named("fault")
    assert probed["streaming"]["status"] == probed["total_limit"]["status"] == "ok"
    assert probed["idle_limit"]["tested_seconds"] == 1


def test_a_short_read_timeout_is_the_routes_idle_limit(upstream, tmp_path):
    with nginx(tmp_path, upstream, SHORT_IDLE) as url:
        probed = Probed(url, "--max-wait", 1.5, "--direct", upstream)
    assert limits_of(probed) == about(idle_limit=1)
    assert probed["idle_limit"]["side"] == "route"
    assert probed["total_limit"]["status"] == "ok"


def test_a_limit_on_the_total(upstream):
    with total_limit(upstream, 1.2) as url:
        probed = Probed(url, "--max-wait", 2)
    assert limits_of(probed) == about(total_limit=1.2)
    assert probed["idle_limit"]["status"] == "undecided"
    assert probed.report["policy"] == {"max_requests": 8}


def test_both_limits_at_once(upstream, tmp_path):
    with nginx(tmp_path, upstream, SHORT_IDLE) as inner, total_limit(inner, 1.8) as url:
        assert limits_of(Probed(url, "--max-wait", 2.5)) == about(idle_limit=1, total_limit=1.8)


def test_nginx_as_it_comes_holds_chunks_back_and_its_timeout_is_still_found(upstream, tmp_path):
    with nginx(tmp_path, upstream, "proxy_read_timeout 1s;") as url:
        probed = Probed(url, "--max-wait", 2)
    assert probed["streaming"]["status"] == "fault"
    assert limits_of(probed) == about(idle_limit=1)


def test_a_layer_that_waits_for_the_end_has_no_limit(upstream):
    with holding(upstream) as url:
        probed = Probed(url, "--max-wait", 1)
    assert probed.named("fault") == {"streaming"}
    assert "all at once" in probed["streaming"]["message"]


def test_a_layer_that_waits_and_then_plays_the_chunks_back():
    def played_back(pieces):
        for piece in list(pieces):
            time.sleep(0.001)
            yield piece

    with ordinary(0.02) as upstream, layer(upstream, pieces=played_back) as url:
        assert Probed(url).named("fault") == {"streaming"}


def test_a_gateway_that_closes_a_late_stream_in_good_form():
    def hurried(pieces):
        deadline = time.monotonic() + 1
        for piece in pieces:
            if time.monotonic() > deadline:
                yield b"data: [DONE]\n\n"
                return
            yield piece

    with ordinary(0.004) as upstream, layer(upstream, pieces=hurried) as url:
        probed = Probed(url, "--max-wait", 2)
    assert limits_of(probed) == about(total_limit=1)
    assert "A buffered one lived longer" in probed["total_limit"]["message"]


def test_a_model_that_thinks_and_then_answers_at_once_is_not_held_back():
    with ordinary(0, think=0.25, all_at_once=True) as url:
        probed = Probed(url)
    assert probed["streaming"]["status"] == "undecided"
    assert not probed.named("fault")


def test_a_model_that_is_soon_done_leaves_the_limits_undecided(tmp_path):
    with ordinary(0.002, most=80) as upstream, nginx(tmp_path, upstream, STREAMING) as url:
        probed = Probed(url, "--max-wait", 30)
    for name in ("idle_limit", "total_limit"):
        assert probed[name]["status"] == "undecided"
        assert 0.1 < probed[name]["tested_seconds"] < 30
        assert "done too soon" in probed[name]["message"]


def test_a_limit_whose_kind_cannot_be_told():
    with ordinary(0.006) as upstream, holding(upstream) as inner, total_limit(inner, 1) as url:
        probed = Probed(url, "--max-wait", 2)
    assert limits_of(probed) == about(time_limit=1)


def test_one_chance_drop_is_no_limit():
    drops = ["the first long stream"]

    def dropping_once(pieces):
        start = time.monotonic()
        for piece in pieces:
            if drops and time.monotonic() - start > 1:
                drops.pop()
                raise ConnectionResetError
            yield piece

    with ordinary(0.004) as upstream, layer(upstream, pieces=dropping_once) as url:
        probed = Probed(url, "--max-wait", 1.4)
    assert not drops
    assert not limits_of(probed)

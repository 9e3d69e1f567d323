"""A second server of the same API, through the real SDKs."""

import pytest

import lastword
from lastword import Fallback, Policy
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.support.sdks import AWS_KEY, DIALECT_ROUTES, KEY, call


@pytest.fixture
def spare():
    with FakeProvider(strict=True) as provider:
        yield provider


def fallback_to(spare, route):
    url = spare.url + ("/v1" if route.startswith("openai") else "")
    return Policy(fallbacks=[Fallback(url, api_key="spare-key", model="spare-model")])


@pytest.mark.parametrize("route", DIALECT_ROUTES)
@pytest.mark.parametrize("fault", ["in the answer", "before it"])
def test_the_fallback_finishes_the_answer_under_its_own_key(fake, spare, route, fault):
    turn = fake.answer(TEXT)
    if fault == "in the answer":
        turn.reset(at=40, times=ALWAYS)
    else:
        turn.http_error(503, times=ALWAYS)
    spare.answer(TEXT)
    with lastword.capture() as endings:
        seen = call(route, fake.url, guard=fallback_to(spare, route), stream=True)
    assert (seen.error, seen.text) == (None, TEXT)
    upstreams = [attempt.upstream for attempt in endings[0].record.attempts]
    assert (upstreams[0], upstreams[-1]) == (fake.url, spare.url)
    for request in spare.requests:
        sent = f"{request.path} {request.query} {dict(request.headers)} {request.json}"
        assert "spare-key" in sent and "spare-model" in sent
        assert KEY not in sent and AWS_KEY not in sent


def test_a_fallbacks_key_is_never_shown():
    fallback = Fallback("https://spare.test/v1", api_key="SECRET")
    assert "SECRET" not in repr(Policy(fallbacks=[fallback]))
    for make in (
        lambda: Policy(fallbacks=[{"api_key": "SECRET"}]),
        lambda: Fallback("https://user:SECRET@spare.test"),
        lambda: Fallback("https://spare.test", api_key="SECRET\n"),
    ):
        with pytest.raises(ValueError, match="fallback") as caught:
            make()
        assert "SECRET" not in str(caught.value)

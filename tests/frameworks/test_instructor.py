import inspect

import pytest
from pydantic import BaseModel

import lastword
from tests.frameworks.faults import (
    ARGUMENTS,
    each_cut_call,
    each_lasting_fault,
    fails_once,
    streamed_or_not,
)
from tests.support import needs
from tests.support.sdks import make_client

instructor = needs.package("instructor")


class write_file(BaseModel):  # Named as the tool that the scripts call.
    path: str
    content: str = ""


@pytest.fixture(params=["openai-chat", "anthropic"])
def route(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def extract(request, fake, route):
    wrap = instructor.from_anthropic if route == "anthropic" else instructor.from_openai
    client = wrap(make_client(route, fake.url, guard=True, asynchronous=request.param))

    async def last_object(stream):
        result = (client.create_partial if stream else client.create)(
            model="test-model",
            max_tokens=1000,
            max_retries=3,
            messages=[{"role": "user", "content": "Write it."}],
            response_model=write_file,
        )
        if not stream:
            return await result if inspect.isawaitable(result) else result
        return ([item async for item in result] if request.param else list(result))[-1]

    return last_object


@each_cut_call
@streamed_or_not
async def test_the_object_is_whole(fake, extract, cut, stream):
    cut(fake.tool_call("write_file", ARGUMENTS))
    assert (await extract(stream)).model_dump() == ARGUMENTS
    assert len(fake.requests) == 2


@each_lasting_fault
@streamed_or_not
async def test_its_retries_leave_our_failures_alone(fake, extract, fault, stream):
    with fails_once(fake, fault):
        await extract(stream)


async def test_it_still_asks_again_after_a_failed_validation(fake, extract):
    fake.tool_call("write_file", content="No path.")
    fake.tool_call("write_file", ARGUMENTS)
    assert (await extract(stream=False)).model_dump() == ARGUMENTS


@pytest.mark.parametrize(("delivery", "partial"), [("text", False), ("live", True)])
def test_partial_objects_need_live_delivery(fake, delivery, partial):
    fake.tool_call("write_file", ARGUMENTS).cut(40)
    policy = lastword.Policy(delivery=delivery, max_requests=1)
    client, seen = instructor.from_openai(make_client("openai-chat", fake.url, guard=policy)), []
    messages = [{"role": "user", "content": "Write it."}]
    with pytest.raises(Exception) as caught:
        for item in client.create_partial(
            model="test-model", max_tokens=1000, messages=messages, response_model=write_file
        ):
            seen.append(item.path)
    assert (lastword.ending_of(caught.value).finish, any(seen)) == ("length", partial)

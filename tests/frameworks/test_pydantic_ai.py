import pytest
from pydantic import BaseModel

import lastword
from lastword.testing import TEXT
from tests.frameworks.faults import (
    ARGUMENTS,
    each_cut_call,
    each_lasting_fault,
    fails_once,
    script_a_call,
    streamed_or_not,
)
from tests.support import needs

Agent = needs.package("pydantic_ai").Agent
RetryOnModelErrors = needs.package("pydantic_ai.capabilities").RetryOnModelErrors
openai_models = needs.package("pydantic_ai.models.openai")
AnthropicModel = needs.package("pydantic_ai.models.anthropic").AnthropicModel
OpenAIProvider = needs.package("pydantic_ai.providers.openai").OpenAIProvider
AnthropicProvider = needs.package("pydantic_ai.providers.anthropic").AnthropicProvider


@pytest.fixture(params=["OpenAIChatModel", "OpenAIResponsesModel", "AnthropicModel"])
async def model(request, fake):
    async with lastword.async_http_client() as http:
        if request.param == "AnthropicModel":
            provider = AnthropicProvider(base_url=fake.url, api_key="dummy", http_client=http)
            yield AnthropicModel("test-model", provider=provider, settings={"max_tokens": 1000})
        else:
            provider = OpenAIProvider(base_url=f"{fake.url}/v1", api_key="dummy", http_client=http)
            kind = getattr(openai_models, request.param)
            yield kind("test-model", provider=provider, settings={"max_tokens": 1000})


async def output_of(agent, stream, **settings):
    async def drain(context, events):
        async for _ in events:
            pass

    handler = drain if stream else None
    return (
        await agent.run("Write it.", event_stream_handler=handler, model_settings=settings)
    ).output


@streamed_or_not
async def test_cut_text_is_made_whole(fake, model, stream):
    fake.answer(TEXT)
    assert await output_of(Agent(model), stream, max_tokens=40) == TEXT
    assert fake.requests[0].stream == stream


@streamed_or_not
async def test_structured_output_is_whole(fake, model, stream):
    class Order(BaseModel):
        items: list[str] = []

    items = [f"tuber {number}" for number in range(30)]
    fake.tool_call("final_result", items=items)
    assert (await output_of(Agent(model, output_type=Order), stream, max_tokens=40)).items == items
    assert len(fake.requests) == 2


@each_cut_call
@streamed_or_not
async def test_an_agent_runs_only_the_whole_call(fake, model, write_file, written, cut, stream):
    script_a_call(fake, cut)
    assert await output_of(Agent(model, tools=[write_file]), stream) == "Done."
    assert (written, len(fake.requests)) == ([ARGUMENTS], 3)


@each_lasting_fault
@streamed_or_not
async def test_its_retries_leave_our_failures_alone(
    fake, model, write_file, written, fault, stream
):
    retry = RetryOnModelErrors(initial_delay=0)
    agent = Agent(model, tools=[write_file], retries=3, capabilities=[retry])
    with fails_once(fake, fault):
        await output_of(agent, stream)
    assert written == []

import pytest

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
from tests.support.sdks import make_client

agents = needs.package("agents")


@pytest.fixture(params=["OpenAIResponsesModel", "OpenAIChatCompletionsModel"])
async def make_agent(request, fake, write_file):
    async with lastword.guard(make_client("openai-chat", fake.url, asynchronous=True)) as client:
        yield lambda max_tokens=1000, **settings: agents.Agent(
            name="writer",
            model=getattr(agents, request.param)("test-model", client),
            tools=[agents.function_tool(write_file, strict_mode=False)],
            model_settings=agents.ModelSettings(max_tokens=max_tokens, **settings),
        )


async def output_of(agent, stream, **options):
    if not stream:
        return (await agents.Runner.run(agent, "Write it.", **options)).final_output
    result = agents.Runner.run_streamed(agent, "Write it.", **options)
    async for _ in result.stream_events():
        pass
    return result.final_output


@streamed_or_not
async def test_cut_text_is_made_whole(fake, make_agent, stream):
    fake.answer(TEXT)
    assert await output_of(make_agent(max_tokens=40), stream) == TEXT


@each_cut_call
@streamed_or_not
async def test_an_agent_runs_only_the_whole_call(fake, make_agent, written, cut, stream):
    script_a_call(fake, cut)
    assert await output_of(make_agent(), stream) == "Done."
    assert (written, len(fake.requests)) == ([ARGUMENTS], 3)


@streamed_or_not
@pytest.mark.parametrize("make_agent", ["OpenAIResponsesModel"], indirect=True)
async def test_an_agent_builds_on_the_repaired_response(fake, make_agent, written, stream):
    script_a_call(fake, lambda turn: turn.cut(40))
    assert await output_of(make_agent(), stream, auto_previous_response_id=True) == "Done."
    assert written == [ARGUMENTS] and fake.requests[-1].json["previous_response_id"]


@each_lasting_fault
@streamed_or_not
async def test_its_retries_leave_our_failures_alone(fake, make_agent, written, fault, stream):
    policies = agents.retry_policies
    policy = policies.any(policies.provider_suggested(), policies.network_error())
    retry = agents.ModelRetrySettings(max_retries=2, policy=policy, backoff={"initial_delay": 0})
    with fails_once(fake, fault):
        await output_of(make_agent(retry=retry), stream)
    assert written == []

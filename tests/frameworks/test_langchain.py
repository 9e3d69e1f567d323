"""LangChain and LangGraph."""

import pytest
from pydantic import BaseModel

import lastword
from lastword.testing import TEXT
from tests.frameworks.faults import (
    ARGUMENTS,
    CUT_CALLS,
    each_cut_call,
    each_lasting_fault,
    fails_once,
    script_a_call,
    streamed_or_not,
)
from tests.support import needs

agents = needs.package("langchain.agents")
middleware = needs.package("langchain.agents.middleware")
graph = needs.package("langgraph.graph")
RetryPolicy = needs.package("langgraph.types").RetryPolicy
ChatOpenAI = needs.package("langchain_openai").ChatOpenAI
ChatAnthropic = needs.package("langchain_anthropic").ChatAnthropic

QUESTION = {"messages": [{"role": "user", "content": "Write it."}]}


@pytest.fixture(params=["openai-chat", "openai-responses", "anthropic"])
def make_model(request, fake):
    def make(guarded=True, cap=1000, **settings):
        settings |= {"model": "test-model", "api_key": "dummy", "max_tokens": cap}
        if guarded:
            settings["http_client"] = lastword.http_client()
            settings["http_async_client"] = lastword.async_http_client()
        if request.param == "anthropic":
            return ChatAnthropic(base_url=fake.url, **settings)
        responses = request.param == "openai-responses"
        return ChatOpenAI(base_url=f"{fake.url}/v1", use_responses_api=responses, **settings)

    return make


async def test_cut_text_is_made_whole(fake, make_model):
    fake.answer(TEXT)
    model = make_model(cap=40)
    assert model.invoke("Hi").text == TEXT
    assert (await model.ainvoke("Hi")).text == TEXT
    assert "".join(chunk.text for chunk in model.stream("Hi")) == TEXT
    assert "".join([chunk.text async for chunk in model.astream("Hi")]) == TEXT


def test_structured_output_is_whole(fake, make_model):
    class Order(BaseModel):
        items: list[str]

    items = [f"tuber {number}" for number in range(30)]
    fake.json({"items": items})
    model = make_model(cap=40).with_structured_output(Order, method="json_schema")
    assert model.invoke("Hi").items == items


@each_cut_call
@streamed_or_not
def test_an_agent_runs_only_the_whole_call(fake, make_model, write_file, written, cut, stream):
    script_a_call(fake, cut)
    agent = agents.create_agent(make_model(streaming=stream), [write_file])
    assert agent.invoke(QUESTION)["messages"][-1].text == "Done."
    assert (written, len(fake.requests)) == ([ARGUMENTS], 3)


@pytest.mark.parametrize("make_model", ["openai-chat", "anthropic"], indirect=True)
def test_unguarded_it_runs_half_a_call(fake, make_model, write_file, written):
    script_a_call(fake, CUT_CALLS["cut"])
    agents.create_agent(make_model(guarded=False, streaming=True), [write_file]).invoke(QUESTION)
    assert 0 < len(written[0]["content"]) < len(TEXT)


@each_lasting_fault
@streamed_or_not
async def test_retry_middleware_leaves_our_failures_alone(
    fake, make_model, write_file, written, fault, stream
):
    retry = middleware.ModelRetryMiddleware(initial_delay=0, on_failure="error")
    agent = agents.create_agent(make_model(streaming=stream), [write_file], middleware=[retry])
    with fails_once(fake, fault) as caught:
        await agent.ainvoke(QUESTION)
    assert isinstance(caught.value, lastword.IncompleteResponse) and written == []


@each_lasting_fault
def test_a_graphs_retry_policy_leaves_our_failures_alone(fake, make_model, fault):
    model = make_model()
    builder = graph.StateGraph(graph.MessagesState)
    builder.add_node(
        "ask",
        lambda state: {"messages": [model.invoke(state["messages"])]},
        retry_policy=RetryPolicy(initial_interval=0, jitter=False),
    )
    with fails_once(fake, fault):
        builder.set_entry_point("ask").compile().invoke(QUESTION)


@each_lasting_fault
def test_with_retry_as_the_manual_has_it(fake, make_model, fault):
    model = make_model().with_retry(
        retry_if_exception_type=lambda error: not lastword.ending_of(error)
    )
    with fails_once(fake, fault):
        model.invoke("Hi")


def test_a_model_itself_is_refused(make_model):
    with pytest.raises(TypeError, match=r"lastword\.http_client"):
        lastword.guard(make_model(guarded=False))

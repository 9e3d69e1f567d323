from functools import partial

from cases import URL, report
from google.adk import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.genai.types import UserContent

runner = InMemoryRunner(Agent(name="teller", model=Gemini(model="gemini-2.5-flash", base_url=URL)))
runner.auto_create_session = True


def events(run, question, mode):
    return run(
        user_id="u",
        session_id=question,
        new_message=UserContent(question),
        run_config=RunConfig(streaming_mode=mode),
    )


def final_text(event):
    return event.is_final_response() and event.content and event.content.parts[0].text


def ask(question, mode):
    return [final_text(event) for event in events(runner.run, question, mode)]


async def ask_async(question, mode):
    return [final_text(event) async for event in events(runner.run_async, question, mode)]


report(
    gemini_async=partial(ask_async, mode=StreamingMode.NONE),
    gemini_stream_async=partial(ask_async, mode=StreamingMode.SSE),
    gemini=partial(ask, mode=StreamingMode.NONE),
    gemini_stream=partial(ask, mode=StreamingMode.SSE),
)

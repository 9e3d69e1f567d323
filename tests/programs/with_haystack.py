from cases import both_ways, report
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage


async def ignore_async(chunk):
    pass


def asking(run, **options):
    return lambda question: run([ChatMessage.from_user(question)], **options)


def read(result):
    return result["replies"][0].text


model = OpenAIChatGenerator(model="gpt-4.1")
report(
    **both_ways("openai", asking(model.run), asking(model.run_async), read),
    **both_ways(
        "openai_stream",
        asking(model.run, streaming_callback=lambda chunk: None),
        asking(model.run_async, streaming_callback=ignore_async),
        read,
    ),
)

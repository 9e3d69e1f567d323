from cases import V1, both_ways, report, streams_both_ways
from llama_index.llms.openai import OpenAI

llm = OpenAI(model="gpt-4.1", api_base=V1)
report(
    **both_ways("openai", llm.complete, llm.acomplete, lambda reply: reply.text),
    **streams_both_ways("openai", llm.stream_complete, llm.astream_complete, lambda r: r.delta),
)

from cases import V1, both_ways, report
from crewai import LLM

for name, stream in (("openai", False), ("openai_stream", True)):
    llm = LLM(model="openai/gpt-4.1", base_url=V1, stream=stream)
    report(**both_ways(name, llm.call, llm.acall, str))

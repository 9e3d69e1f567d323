from cases import V1, report, turns
from smolagents import OpenAIModel

model = OpenAIModel("gpt-4.1", api_base=V1)
report(
    openai=lambda question: model.generate(turns(question)).content,
    openai_stream=lambda q: [delta.content for delta in model.generate_stream(turns(q))],
)

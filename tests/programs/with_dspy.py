import dspy
from cases import CLAUDE, URL, V1, both_ways, report

MODELS = {
    "openai": dspy.LM("openai/gpt-4.1", api_base=V1, cache=False),
    "anthropic": dspy.LM(f"anthropic/{CLAUDE}", api_base=URL + "/v1", max_tokens=999, cache=False),
}


async def streamed(question):
    program = dspy.streamify(Asker())
    return [piece.choices[0].delta.content async for piece in program(question) if is_chunk(piece)]


def is_chunk(piece):
    return bool(getattr(piece, "choices", None))


class Asker(dspy.Module):
    def forward(self, question):
        return dspy.Prediction(answer=MODELS["openai"](question)[0])


for name, lm in MODELS.items():
    report(**both_ways(name, lm, lm.acall, lambda answers: answers[0]))
report(openai_stream=streamed)

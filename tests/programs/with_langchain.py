from cases import CLAUDE, NOVA, URL, both_ways, report, streams_both_ways
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

MODELS = {
    "openai": ChatOpenAI(model="gpt-4.1"),
    "anthropic": ChatAnthropic(model=CLAUDE, base_url=URL, max_tokens=999),
    "gemini": ChatGoogleGenerativeAI(model="gemini-2.5-flash", base_url=URL),
    "ollama": ChatOllama(model="m", base_url=URL),
    "bedrock": ChatBedrockConverse(model=NOVA, endpoint_url=URL),
}

for name, model in MODELS.items():
    report(
        **both_ways(name, model.invoke, model.ainvoke, lambda message: message.text),
        **streams_both_ways(name, model.stream, model.astream, lambda chunk: chunk.text),
    )

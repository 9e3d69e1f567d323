from cases import V1, chat_cases, report
from huggingface_hub import AsyncInferenceClient, InferenceClient

clients = (kind(base_url=V1, api_key="fake") for kind in (InferenceClient, AsyncInferenceClient))
report(**chat_cases("chat", *(client.chat_completion for client in clients)))

"""The table of hosts' and models' quirks. docs/providers.md says the same in words."""

from lastword.profiles.profile import Profile, Quirk

OPENAI_DOMAINS = ("openai.com", "openai.azure.com", "cognitiveservices.azure.com")

_SDKS = "ollama|cohere|google-genai|mistral|botocore|litellm|lm15|dspy|ai-sdk"
_CHAT = r"/completions/?$"
_CONVERSE_OR_INVOKE = r"/model/.+/(converse|invoke)"
_CLAUDE_THAT_CACHES = r"claude-(3[-.]7|[a-z]+-[4-9])"

QUIRKS = (
    Quirk(Profile(is_from_sdk=True), agent=_SDKS),
    # OpenAI. Its reasoning models reject the old cap field; many other servers ignore the new one.
    Quirk(Profile(honours_prefill=False, needs_new_cap_field=True), hosts=OPENAI_DOMAINS),
    Quirk(Profile(needs_new_cap_field=True), model=r"^(o\d|gpt-[5-9])"),
    Quirk(Profile(least_cap=16), hosts=OPENAI_DOMAINS, path=r"/responses/?$"),
    Quirk(Profile(honours_prefill=False, takes_cap=False), hosts=("chatgpt.com",)),
    # Claude, on any host.
    Quirk(Profile(signs_thinking=True, takes_text_after_result=True), model="claude"),
    Quirk(Profile(honours_prefill=False), model=r"claude-[a-z]+-(4[-.][6-9]|[5-9])(?!\d)"),
    Quirk(Profile(binds_thinking=True), model=r"claude-[a-z]+-(5[-.][1-9]|[6-9])(?!\d)"),
    Quirk(
        Profile(caches_when_marked=True),
        model=_CLAUDE_THAT_CACHES,
        path=rf"/messages/?$|rawPredict$|{_CONVERSE_OR_INVOKE}",
    ),
    Quirk(Profile(caches_when_marked=True), model=_CLAUDE_THAT_CACHES, hosts=("openrouter.ai",)),
    # Amazon's Nova.
    Quirk(
        Profile(caches_when_marked=True),
        model=r"amazon\.nova-(micro|lite|pro|premier)",
        path=_CONVERSE_OR_INVOKE,
    ),
    # Google's chat endpoints. Newer Gemini models reject a last assistant turn.
    Quirk(Profile(honours_prefill=False), hosts=("googleapis.com",), path=f"{_CHAT}|/mistralai/"),
    # Mistral: its host, its SDK on any host, and its models on any host.
    Quirk(Profile(prefill_flag="prefix", takes_text_after_result=False), hosts=("mistral.ai",)),
    Quirk(
        Profile(prefill_flag="prefix", takes_text_after_result=False, sdk_path_prefix="/v1"),
        agent="mistral",
    ),
    Quirk(Profile(takes_text_after_result=False), model="[sx]tral"),
    # DeepSeek takes a prefill only under /beta.
    Quirk(Profile(prefill_flag="prefix", needs_reasoning_with_tools=True), hosts=("deepseek.com",)),
    Quirk(Profile(honours_prefill=False), hosts=("deepseek.com",), path=f"^(?!/beta/).*{_CHAT}"),
    # Moonshot and Qwen.
    Quirk(Profile(prefill_flag="partial"), hosts=("moonshot.ai", "moonshot.cn", "aliyuncs.com")),
    # Groq, Cerebras and Fireworks.
    Quirk(Profile(rejects_unknown_fields=True), hosts=("groq.com", "cerebras.ai", "fireworks.ai")),
    Quirk(Profile(sdk_path_prefix="/openai/v1"), agent="^(async)?groq/"),
    Quirk(Profile(sdk_path_prefix="/v1"), agent="^(async)?cerebras/"),
)

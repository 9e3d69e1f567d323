"""The larger real models that benchmarks use, served by Ollama on one thread, without prefill.

Run `python -m benchmarks.models` once. It downloads 10 GB, and keeps 3 GB in the tools folder.
"""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.model_servers import OLLAMA_TEMPLATES, serve_ollama

# SmolLM3 with its reasoning switched off. Ollama finds the form of a tool call in the template.
_SMOLLM3 = """<|im_start|>system
Reasoning Mode: /no_think
{{ if .System }}
{{ .System }}
{{ end }}{{ if .Tools }}
### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{{ range .Tools }}{{ json .Function }}
{{ end }}</tools>

For each function call, return a json object with function name and arguments within \
<tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>
{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
<think>

</think>
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
<think>

</think>
"""

MODELS = {
    "SmolLM3-3B": _SMOLLM3,
    "SmolLM2-1.7B-Instruct": OLLAMA_TEMPLATES["smol-no-prefill"],
}
"""Each model's chat template, by its name."""


@contextmanager
def serve(model, *, window=1024, parallel=1):
    """Yields the URL of an Ollama server that knows `model` by that name.

    `window` is the context length, and `parallel` the number of requests answered together.
    """
    options = {"templates": {model: MODELS[model]}, "window": window, "parallel": parallel}
    with (
        tempfile.TemporaryDirectory() as folder,
        serve_ollama(Path(folder), f"models/{model}.gguf", **options) as server,
    ):
        yield server.url


def main():
    setup = Path(__file__).parents[1] / ".ci" / "setup.d" / "20-models.sh"
    wanted = {"LASTWORD_MODELS": " ".join(MODELS), "LASTWORD_QUANTIZE": "Q4_0"}
    subprocess.run(["bash", setup], env=os.environ | wanted, check=True)


if __name__ == "__main__":
    main()

"""A server's workers are guarded under `lastword run`, and it shuts down as it would without."""

import socket
import subprocess

import httpx
import pytest

from lastword.testing import TEXT
from tests.support import needs
from tests.support.launching import PATIENCE, RUN, environment

pytestmark = pytest.mark.slow

APP = """
import openai

def story():
    messages = [{"role": "user", "content": "Tell me."}]
    reply = openai.OpenAI().chat.completions.create(model="m", messages=messages, max_tokens=20)
    return reply.choices[0].message.content.encode()

def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [story()]

async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": story()})
"""
SERVERS = {
    "gunicorn": "gunicorn --workers 2 --preload --bind fd://{} app:wsgi",
    "uvicorn's workers": "uvicorn --lifespan off --workers 2 --fd {} app:asgi",
    "uvicorn's reloader": "uvicorn --lifespan off --reload --fd {} app:asgi",
}


@pytest.mark.parametrize("server", SERVERS)
def test_its_workers_are_guarded(fake, tmp_path, server):
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        name, *arguments = SERVERS[server].format(listener.fileno()).split()
        with subprocess.Popen(
            [*RUN, "--", needs.tool_path(f"programs/frameworks/bin/{name}"), *arguments],
            env=environment(fake, tmp_path),
            cwd=tmp_path,
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        ) as run:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                answer = httpx.get(url, timeout=PATIENCE, trust_env=False).text
            finally:
                run.terminate()
            errors = run.communicate(timeout=PATIENCE)[1]
    assert (answer, run.returncode) == (TEXT, 0), errors
    assert errors.endswith("  app:story: 1 call, 1 repaired (length)\n")

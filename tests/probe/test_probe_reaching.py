"""Addresses, keys, and the one line for a route that cannot be examined."""

import socket
from base64 import b64encode

import pytest

from lastword.probe import Target
from tests.probe.routes import Probed, free_port, nginx, replacing, run, serving

KEY = "sk-proj-Zq81xWv4Lm0pTt7Kd92Hh"


def complaint(*arguments, env=None):
    result = run(*arguments, env=env)
    assert result.exit_code == 2
    [line] = result.stderr.splitlines()
    assert line.startswith("lastword: ")
    assert not any(KEY[at : at + 6] in result.output for at in range(len(KEY) - 5))
    return line


def replying(status, body, **headers):
    return serving(lambda handler: handler.reply(status, body, **headers))


@pytest.mark.parametrize(
    ("given", "dialect", "endpoint", "found"),
    [
        ("", None, "/v1/chat/completions", "openai-chat"),
        ("/v1/", None, "/v1/chat/completions", "openai-chat"),
        ("/api/paas/v4", None, "/api/paas/v4/chat/completions", "openai-chat"),
        ("/v1/chat/completions", None, "/v1/chat/completions", "openai-chat"),
        ("/v1/completions", None, "/v1/completions", "openai-completions"),
        ("/v1/responses/", None, "/v1/responses", "openai-responses"),
        ("/v1", "openai-responses", "/v1/responses", "openai-responses"),
        ("/v1/messages", None, "/v1/messages", "anthropic"),
        ("/v1", "anthropic", "/v1/messages", "anthropic"),
        ("/claude", "anthropic", "/claude/v1/messages", "anthropic"),
        ("/api/chat", None, "/api/chat", "ollama"),
        ("/api/generate", "ollama", "/api/generate", "ollama"),
        ("/v1", "ollama", "/api/chat", "ollama"),
        ("", "cohere", "/v2/chat", "cohere"),
        ("", "gemini", "/v1beta/models/m:generateContent", "gemini"),
        ("/v1", "gemini", "/v1/models/m:generateContent", "gemini"),
        ("/v1/models/x:streamGenerateContent", None, "/v1/models/m:generateContent", "gemini"),
        ("/v1beta/interactions", None, "/v1beta/interactions", "gemini-interactions"),
        ("/model/x/converse-stream", None, "/model/m/converse", "bedrock"),
    ],
)
def test_base_urls_and_endpoints(given, dialect, endpoint, found):
    target = Target("http://127.0.0.1:1" + given, "m", dialect)
    assert (target.url(stream=False).path, target.api.dialect.name) == (endpoint, found)


def test_the_query_is_kept():
    target = Target("http://127.0.0.1:1/v1beta?key=k&alt=sse", "models/m", "gemini")
    assert (
        target.url(stream=True).raw_path == b"/v1beta/models/m:streamGenerateContent?key=k&alt=sse"
    )
    assert target.url(stream=False).query == b"key=k"


def test_a_bare_host_whose_routes_lack_v1(fake, tmp_path):
    settings = "} location /v1/ { return 404;"
    with nginx(tmp_path, fake.url, "proxy_buffering off;" + settings) as url:
        assert Probed(url).report["url"] == url + "/chat/completions"


@pytest.mark.parametrize(
    ("dialect", "variable", "header", "value"),
    [
        ("openai-chat", "OPENAI_API_KEY", "authorization", f"Bearer {KEY}"),
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key", KEY),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization", f"Bearer {KEY}"),
        ("gemini", "GEMINI_API_KEY", "x-goog-api-key", KEY),
        ("cohere", "CO_API_KEY", "authorization", f"Bearer {KEY}"),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", "authorization", f"Bearer {KEY}"),
        ("ollama", "OLLAMA_API_KEY", "authorization", f"Bearer {KEY}"),
    ],
)
def test_the_key_comes_from_the_sdks_variable(dialect, variable, header, value):
    seen = []

    def refuse(handler):
        seen.append(handler.headers[header])
        handler.reply(401, {"error": {"message": f"Incorrect API key: {KEY}", "code": KEY}})

    with serving(refuse) as url:
        line = complaint(url, "--model", "m", "--dialect", dialect, env={variable: KEY + "\r\n"})
    assert seen == [value]
    assert f"the key in {variable} was refused" in line


def test_each_side_gets_only_its_own_key(fake):
    with type(fake)() as provider:
        options = ("--direct", provider.url, "--key-env", "GATEWAY_KEY", "--direct-model", "real")
        Probed(fake.url, *options, env={"GATEWAY_KEY": "ours", "OPENAI_API_KEY": "theirs"})
    assert {request.headers["authorization"] for request in fake.requests} == {"Bearer ours"}
    sent = {(one.headers["authorization"], one.json["model"]) for one in provider.requests}
    assert sent == {("Bearer theirs", "real")}


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (401, {"error": {"message": "No."}}, "there is no key in OPENAI_API_KEY"),
        (400, {"error": {"message": "API key not valid."}}, "no key in OPENAI_API_KEY"),
        (404, {"error": {"message": "The model `m` does not exist"}}, "model 'm' is unknown"),
        (404, {"error": {"type": "not_found_error", "message": "model: m"}}, "'m' is unknown"),
        (400, {"error": {"message": "Invalid model name passed in model=m"}}, "'m' is unknown"),
        (
            400,
            {"error": {"message": "'stream' is wrong for this model", "type": "invalid_request"}},
            "code invalid_request, about stream",
        ),
        (404, {"detail": "Not Found"}, "no such endpoint"),
        (200, b"<!doctype html><title>Sign in</title>", "HTML page"),
        (405, b"\n<html>Not allowed</html>", "HTML page"),
        (403, b"<html>Just a moment</html>", "HTTP 403"),
        (200, {"status": "ok"}, "no openai-chat answer"),
        (200, b"", "no openai-chat answer"),
        (200, b"\0\1\2" * 100, "no openai-chat answer"),
        (200, b"[" * 100_000, "no openai-chat answer"),
        (200, {"error": {"message": "Overloaded"}}, "overloaded"),
        (429, {"error": {"message": "Slow", "code": "insufficient_quota"}}, "insufficient_quota"),
        (502, b"<html>Bad gateway</html>", "a proxy got no answer"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_reply_that_is_no_answer(status, body, words):
    with replying(status, body) as url:
        assert words in complaint(url, "--model", "m")


def test_a_refused_connection():
    url = f"http://127.0.0.1:{free_port()}"
    assert "cannot connect: connection refused" in complaint(url, "--model", "m")


def test_https_to_a_plain_server():
    with replying(200, b"") as url:
        assert "TLS handshake" in complaint(url.replace("http", "https"), "--model", "m")


def test_a_server_that_accepts_and_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert "no answer within" in complaint(url, "--model", "m", "--patience", 0.3)


def test_keep_alives_alone_are_no_answer(fake):
    fake.answer().stall(at=0, keep_alive=0.02)
    assert "no answer within" in complaint(fake.url, "--model", "m", "--patience", 0.5)


def test_a_redirect_is_not_followed(fake):
    with replying(307, b"", location=f"{fake.url}/{KEY}/v1?key={KEY}") as url:
        line = complaint(url, "--model", "m", env={"OPENAI_API_KEY": KEY})
    assert f"redirects to {fake.url}/.../v1." in line
    assert not fake.requests


@pytest.mark.parametrize(
    "form", ["http://me:{key}@{host}/v1", "http://{host}/v1?key={key}", "http://{host}/{key}/v1"]
)
def test_a_key_in_the_url_is_used_and_never_shown(fake, form):
    with replying(400, {"error": {"message": f"Bad: {KEY}", "code": KEY[4:16]}}) as url:
        complaint(form.format(key=KEY, host=url[7:]), "--model", "m")
    with replacing(fake.url, b'"length"', b'"%s"' % KEY.encode()) as url:
        probed = Probed(form.format(key=KEY, host=url[7:]))
    assert "cut_buffered" in probed.named("fault")
    assert KEY[8:] not in probed.result.output
    first = fake.requests[0]
    basic = "Basic " + b64encode(f"me:{KEY}".encode()).decode()
    assert KEY in first.path + first.query or first.headers["authorization"] == basic


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([f"127.0.0.1:1/v1?key={KEY}"], "must have the form"),
        ([f"http://me:{KEY}@127.0.0.1:port"], "must have the form"),
        (["http://127.0.0.1:99999"], "must have the form"),
        (["http://127.0.0.1:1", "--dialect", "openai"], "dialect must be one of"),
        (["http://127.0.0.1:1/v1/messages", "--dialect", "ollama"], "endpoint of anthropic"),
        (["http://127.0.0.1:1/model/m/invoke"], "cannot be probed"),
        (["http://127.0.0.1:1", "--max-wait", "0"], "--max-wait must be above 0"),
        (["http://127.0.0.1:1", "--patience", "nan"], "--patience must be above 0"),
        (["http://127.0.0.1:1", "--extra", "[]"], "JSON object"),
        (["http://127.0.0.1:1", "--key-env", KEY], "is not set"),
    ],
)
def test_bad_usage(arguments, words):
    assert words in complaint(*arguments, "--model", "m")


def test_a_key_that_cannot_be_a_header():
    env = {"OPENAI_API_KEY": f"{KEY}\nx"}
    assert "OPENAI_API_KEY has" in complaint("http://127.0.0.1:1", "--model", "m", env=env)


def test_direct_says_which_side_is_out_of_reach(fake):
    closed = f"http://127.0.0.1:{free_port()}"
    assert "the route is at fault" in complaint(closed, "--model", "m", "--direct", fake.url)
    assert f"--direct {closed}" in complaint(fake.url, "--model", "m", "--direct", closed)
    assert len(fake.requests) == 2

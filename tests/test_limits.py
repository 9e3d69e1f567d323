"""Input past each limit, in a process that has one gigabyte and twenty seconds of CPU."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import itertools, resource, zlib
import httpx2, lastword

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

def post(pieces, stream, n=1, **headers):
    upstream = lambda request: httpx2.Response(200, headers=headers, content=pieces)
    client = lastword.http_client(transport=httpx2.MockTransport(upstream), max_requests=1)
    body = {"messages": [], "stream": stream, "n": n}
    with client.stream("POST", "http://127.0.0.1/v1/chat/completions", json=body) as response:
        for _ in response.iter_raw():
            pass

def endless(piece, first=b""):
    return itertools.chain([first], itertools.repeat(piece))

def bomb(first):
    packer = zlib.compressobj(wbits=31)
    yield packer.compress(first) + packer.flush(zlib.Z_FULL_FLUSH)
    yield from endless((packer.compress(b"a" * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)) * 60)

def delta(fields):
    return b'data: {"choices":[%b]}\\n\\n' % fields

try:
"""
GZIP = '**{"content-encoding": "gzip"}'

CASES = {
    "an endless line": ('post(endless(b"a" * 65536, b"data: "), True)', "One event is larger"),
    "an endless body": ('post(endless(b"a" * 65536, b"{"), False)', "response is larger"),
    "a bomb in a stream": (f'post(bomb(b"data: "), True, {GZIP})', "One event is larger"),
    "a bomb in a body": (f'post(bomb(b"{{"), False, {GZIP})', "response is larger"),
    "endless text": (
        """post(endless(delta(b'{"delta":{"content":"%b"}}' % (b"a" * 2000)) * 30), True)""",
        "text is larger",
    ),
    "an endless call": (
        """call = b'{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"%b"}}]}}'
post(endless(delta(call % (b"a" * 2000)) * 30), True)""",
        "text is larger",
    ),
    "endless keep-alives": (
        'post(endless(b": %b\\n\\n" % (b"a" * 60000)), True)',
        "stream is larger",
    ),
    "endless blank lines": (
        """post(endless(b"\\n\\n" * 9999, delta(b'{"delta":{}}')), True)""",
        "held part is larger",
    ),
    "endless choices": (
        """post((delta(b'{"index":%d,"delta":{}}' % n**3) for n in itertools.count()), True, 2)""",
        "4,096 choices",
    ),
    "deep nesting in an event": ('post(iter([delta(b"[" * 10**7)]), True)', "not valid JSON"),
    "deep nesting in a body": ("""post(iter([b'{"a":' * 10**6]), False)""", "nested too deeply"),
    "deep nesting, unguarded": ('lastword.diagnose(b"[" * 10**6)', "no LLM response"),
    "endless chunks, unguarded": ('lastword.diagnose(endless(b"a" * 2**20))', "stream is larger"),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("name", CASES)
def test_refused_within_the_caps(name):
    code, named = CASES[name]
    script = (
        f"{PRELUDE}{textwrap.indent(code, '    ')}\nexcept lastword.LastwordError as e: print(e)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert named in result.stdout, (result.returncode, result.stdout, result.stderr[-1000:])

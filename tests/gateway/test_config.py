import socket

import pytest
from typer.testing import CliRunner

from lastword import Fallback, Policy
from lastword.cli.main import app
from lastword.config import POLICY_KEYS
from lastword.gateway.config import ConfigError, load

UPSTREAM = '[[upstreams]]\nurl = "http://127.0.0.1:1"\n'
EVERY_FIELD = {
    "on_length": '"continue"',
    "accept": '["refusal"]',
    "on_incomplete": '"mark"',
    "marker": '" [coupé]"',
    "delivery": '"buffered"',
    "seams": '["replay"]',
    "deadline": "90",
    "fallbacks": '[{ url = "http://127.0.0.1:2/v1", model = "small" }]',
    "max_requests": "2",
    "max_pauses": "3",
    "max_repair_tokens": "500",
    "max_wait": "5",
    "first_token_timeout": "30.5",
    "idle_timeout": "10",
    "abort_loops": "true",
    "reasons": '{ eos_reached = "stop", "" = "stop" }',
    "label": '"chat"',
    "journal": '"chat.jsonl"',
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "gateway.toml"


def policies(file, text):
    file.write_text(text, encoding="utf-8")
    config = load(str(file))
    return [config.policy_of(upstream) for upstream in config.upstreams]


def test_the_defaults_are_loopback_and_the_librarys_policy():
    config = load(upstream="http://127.0.0.1:1")
    assert (config.host, config.workers, config.admin_port) == ("127.0.0.1", 1, None)
    assert config.policy_of(config.upstreams[0]) == Policy()


def test_every_policy_field_that_is_data(file):
    assert {*EVERY_FIELD, "observe"} == set(POLICY_KEYS)
    table = "".join(f"{key} = {value}\n" for key, value in EVERY_FIELD.items())
    (policy,) = policies(file, f"{UPSTREAM}[upstreams.policy]\n{table}")
    assert all(getattr(policy, key) != getattr(Policy(), key) for key in EVERY_FIELD)


def test_an_upstreams_policy_starts_from_the_common_one(file):
    common = 'journal = "all.jsonl"\n[policy]\nmax_requests = 2\ndelivery = "buffered"\n'
    own = 'prefix = "/b"\npolicy.max_requests = 3\n'
    watched = 'prefix = "/c"\npolicy.observe = true\n'
    first, second, third = policies(file, common + UPSTREAM + UPSTREAM + own + UPSTREAM + watched)
    assert first == Policy(max_requests=2, delivery="buffered", journal="all.jsonl")
    assert second == first.replace(max_requests=3)
    assert third == Policy.observe(journal="all.jsonl")


def test_options_override_the_file(file):
    file.write_text("port = 1\nworkers = 2\n")
    config = load(str(file), "http://127.0.0.1:1", port=0, workers=None)
    assert (config.port, config.workers, len(config.upstreams)) == (0, 2, 1)


def test_replicas_fallbacks_and_secrets(file, monkeypatch):
    monkeypatch.setenv("PASSWORD", "SECRET")
    file.write_text(UPSTREAM + 'prefix = "/a"\nproxy = "http://me:${PASSWORD}@127.0.0.1:2"')
    fallback = {"url": "http://127.0.0.1:5/v1", "api_key_env": "PASSWORD", "model": "other"}
    config = load(str(file), ["http://127.0.0.1:3", "http://127.0.0.1:4"], [fallback])
    from_file, from_options = config.upstreams
    assert from_file.proxy == "http://me:SECRET@127.0.0.1:2"
    assert from_options.urls == ["http://127.0.0.1:3", "http://127.0.0.1:4"]
    assert config.policy_of(from_options).fallbacks == (
        Fallback(fallback["url"], "SECRET", "other"),
    )
    assert config.policy_of(from_file).fallbacks == ()


def test_check_does_not_listen():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["--upstream", "http://127.0.0.1:1", "--port", str(taken.getsockname()[1])]
        result = CliRunner().invoke(app, ["serve", "--check", *options])
    assert (result.exit_code, result.output) == (0, "The settings are valid.\n")


def test_a_file_as_editors_save_it(file):
    text = f'port = 9\n\n{UPSTREAM}policy.marker = """\n[coupé]\n"""'
    file.write_text(text, encoding="utf-8")
    clean = load(str(file))
    file.write_text(f"\n{text}  \n\n", encoding="utf-8-sig", newline="\r\n")
    assert load(str(file)) == clean
    for encoding in ("utf-16", "cp1252"):
        file.write_text(text, encoding=encoding)
        with pytest.raises(ConfigError, match="save the file as UTF-8"):
            load(str(file))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prot = 1", "unknown key 'prot'; did you mean port?"),
        ("zzz = 1", "unknown key 'zzz'; the keys are upstreams, host"),
        ('port = "80"', "port: Expected `int`, got `str`"),
        ("port = 1\nport = 2", "line 2"),
        ("workers = 0", "workers: Expected `int` >= 1"),
        ("limits.bdy = 1", "limits: unknown key 'bdy'; did you mean body?"),
        ("timeouts.silence = nan", "timeouts.silence: Expected `float` > 0"),
        ("policy.shrink = 1", "policy: unknown key 'shrink'"),
        ('policy.observe = "yes"', "policy: observe must be true or false"),
        ("policy.accept = 3", "policy: accept must be"),
        ("[upstreams]", "upstreams: Expected `array`"),
        ("[[upstreams]]", "upstreams[0]: the key url is missing"),
        (UPSTREAM + "accept = []", "upstreams[0]: unknown key 'accept'; it belongs in a policy"),
        (
            UPSTREAM + "policy.max_request = 1",
            "upstreams[0].policy: unknown key 'max_request'; did",
        ),
        (UPSTREAM + 'policy.accept = ["cut"]', "upstreams[0].policy: accept takes the finishes"),
        (UPSTREAM + 'prefix = "openai"', "upstreams[0].prefix: must be a path such as /openai"),
        (UPSTREAM + 'prefix = "/a/.."', "upstreams[0].prefix: must be a path"),
        (UPSTREAM + 'proxy = "socks5://x"', "upstreams[0].proxy: must be a URL"),
        (UPSTREAM * 2, "upstreams[1].prefix: an earlier upstream has / too"),
        ('[[upstreams]]\nurl = "localhost:80"', "upstreams[0].url: must be a URL"),
        ('[[upstreams]]\nurl = "http://x:99999"', "upstreams[0].url: must be a URL"),
        ('[[upstreams]]\nurl = "http://x?key=SECRET"', "url: must have no credentials or query"),
        ("[[upstreams]]\nurl = []", "upstreams[0].url: Expected `array` of length >= 1"),
        ('[[upstreams]]\nurl = ["http://a", "b"]', "upstreams[0].url: must be a URL"),
        (
            UPSTREAM + 'proxy = "http://${NO_SUCH}"',
            "proxy: the environment variable NO_SUCH is not",
        ),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_wrong_file_names_the_place_and_the_cause(file, text, message):
    file.write_text(text)
    with pytest.raises(ConfigError) as caught:
        load(str(file))
    assert str(caught.value).startswith(f"{file}: ") and message in str(caught.value)
    assert "SECRET" not in str(caught.value)


def test_a_start_that_fails_is_one_line_and_status_2(file, tmp_path):
    file.write_text(UPSTREAM + 'ca_file = "nowhere.pem"')
    upstream = ["--upstream", "http://127.0.0.1:1"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, words in [
            ([], "name an upstream"),
            (["--upstream", "example"], "--upstream: must be a URL"),
            (["--config", tmp_path / "none.toml"], "none.toml: cannot read it"),
            (["--config", file], "ca_file nowhere.pem: No such file"),
            (["--config", file, *upstream], "already has an upstream"),
            (["--config", file, "--check"], "ca_file nowhere.pem: No such file"),
            (["--config", file, "--fallback", "http://b"], "--fallback needs --upstream"),
            ([*upstream, "--fallback", "b"], "--fallback: a fallback's url must be"),
            ([*upstream, "--fallback-model", "m"], "once for each --fallback"),
            (
                [*upstream, "--fallback", "http://b", "--fallback-key-env", "NO"],
                "--fallback-key-env: ",
            ),
            ([*upstream, "--workers", "0"], "--workers: Expected `int` >= 1"),
            ([*upstream, "--journal", tmp_path], "cannot write the journal"),
            ([*upstream, "--port", taken.getsockname()[1]], "Address already in use"),
        ]:
            result = CliRunner().invoke(app, ["serve", *map(str, options)])
            assert (result.exit_code, result.output.count("\n")) == (2, 1)
            assert words in result.output

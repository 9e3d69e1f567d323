"""What the probe says of routes whose behaviour is known."""

import json
import re
import subprocess
import sys
import threading

import httpx2
import pytest

import lastword
from lastword.dialects import DIALECTS
from tests.probe.routes import Probed, layer, ordinary, replacing, run
from tests.support.wire import sse

CUTS = {"cut_buffered", "cut_streamed"}
TOOL_CUTS = {"cut_tool_buffered", "cut_tool_streamed"}
WHOLES = {"whole_buffered", "whole_streamed"}


def editing(upstream, edit):
    """`edit` changes each JSON body or event in place."""

    def edited(line):
        prefix, brace, rest = line.partition(b"{")
        if not brace:
            return line
        edit(event := json.loads(brace + rest))
        return prefix + json.dumps(event).encode()

    def pieces(pieces):
        return [b"\n".join(map(edited, b"".join(pieces).split(b"\n")))]

    return layer(upstream, pieces=pieces, unpaced=True)


def relabelling(upstream, labels, *, usage=True):
    def edit(event):
        for choice in event.get("choices", ()):
            reason = choice.get("finish_reason")
            choice["finish_reason"] = labels.get(reason, reason)
        if not usage:
            event.pop("usage", None)

    return editing(upstream, edit)


def test_an_api_that_cannot_be_probed(fake):
    result = run(fake.url, "--model", "m", "--dialect", "llamacpp")
    assert result.exit_code == 2 and "cannot be probed" in result.stderr


@pytest.mark.parametrize("dialect", sorted(DIALECTS.keys() - {"llamacpp"}))
def test_a_healthy_provider_has_no_fault_in_any_dialect(fake, dialect):
    probed = Probed(fake.url, "--dialect", dialect)
    assert probed.report["clean"]
    assert probed.named("ok") >= {"cache", "dropped_stream"}
    assert probed.named("ok") >= CUTS | WHOLES | {"terminal_event", "usage", "cap", "answered"}
    assert probed.report["policy"] == {}
    assert {(request.dialect, request.status) for request in fake.requests} == {(dialect, 200)}
    # The two dropped streams have no usage, so each counts at its cap.
    unwritten = sum(one.cap - one.output_tokens for one in fake.requests if one.fault)
    assert fake.output_tokens + unwritten == probed.report["spent"]["output_tokens"]


def test_the_cost_comes_first_and_bounds_the_worst_route(fake):
    with relabelling(fake.url, {"length": "stop"}, usage=False) as url:
        result = run(url, "--model", "fake")
    said = re.match(r"This can cost at most ([\d,]+) tokens: ([\d,]+) of output", result.stdout)
    total, output = (int(number.replace(",", "")) for number in said.groups())
    assert sum(request.cap for request in fake.requests) <= output
    assert sum(request.cap + len(request.body) // 3 for request in fake.requests) <= total
    assert "not sent" not in result.stdout


def test_with_json_the_cost_goes_to_stderr(fake):
    assert Probed(fake.url).result.stderr.startswith("This can cost at most")


def test_a_cut_that_is_called_whole(fake):
    with relabelling(fake.url, {"length": "stop"}) as url:
        probed = Probed(url)
    assert probed.named("fault") == CUTS | TOOL_CUTS
    assert '"stop". A guard catches this' in probed["cut_streamed"]["message"]


def test_a_cut_that_is_called_whole_is_found_without_usage(fake):
    with relabelling(fake.url, {"length": "stop"}, usage=False) as url:
        probed = Probed(url)
    assert probed.named("fault") == CUTS | TOOL_CUTS | {"usage"}
    assert "Even a guard can miss this" in probed["cut_buffered"]["message"]


def test_a_label_that_is_wrong_only_inside_tool_calls(fake):
    with layer(fake.url) as plain:
        assert Probed(plain).named("ok") >= TOOL_CUTS

    def pieces(pieces):
        body = b"".join(pieces)
        return [body.replace(b'"length"', b'"tool_calls"') if b"save_essay" in body else body]

    with layer(fake.url, pieces=pieces, unpaced=True) as url:
        assert Probed(url).named("fault") == TOOL_CUTS


def test_a_cut_call_whose_brackets_were_closed_for_it(fake):
    def edit(event):
        for choice in event.get("choices", ()):
            for call in choice.get("message", {}).get("tool_calls") or ():
                call["function"]["arguments"] += '"}'
                choice["finish_reason"] = "tool_calls"

    with editing(fake.url, edit) as url:
        assert Probed(url).named("fault") == {"cut_tool_buffered"}


def test_an_answer_that_happens_to_end_on_the_cap_is_no_cut(fake):
    fake.answer("The lamp was lit at dusk and it burned until the sun was up too.")
    probed = Probed(fake.url)
    assert fake.requests[0].output_tokens == fake.requests[0].cap
    assert probed.named("undecided") >= CUTS
    assert not probed.named("fault")


def test_a_model_that_ends_early_and_calls_no_tool_decides_nothing(fake):
    fake.answer("No.")
    probed = Probed(fake.url)
    assert probed.named("undecided") == CUTS | TOOL_CUTS | {"cap", "streaming", "quoted_tail"}
    assert not probed.named("fault")
    assert probed.not_run == CUTS, "a hop that clips every answer would look the same"


def test_a_cut_in_reasoning_that_is_called_whole(fake):
    fake.answer("Hello.").reasoning(tokens=150)
    with replacing(fake.url, b'"length"', b'"stop"') as url:
        assert Probed(url).named("fault") == CUTS


def test_a_whole_answer_that_is_called_cut(fake):
    def edit(event):
        for choice in event["choices"]:
            choice["finish_reason"] = choice["finish_reason"] and "length"

    fake.answer("Hello.")
    with editing(fake.url, edit) as url:
        assert Probed(url).named("fault") == WHOLES


def test_a_route_that_loses_all_text(fake):
    def edit(event):
        for choice in event["choices"]:
            (choice.get("message") or choice["delta"])["content"] = ""

    with editing(fake.url, edit) as url:
        assert "no answer has any text" in Probed(url)["answered"]["message"]


def test_reasoning_that_takes_the_budget_decides_nothing(fake):
    fake.answer("Hello.").reasoning(tokens=150)
    probed = Probed(fake.url)
    assert probed.named("undecided") >= CUTS | TOOL_CUTS
    assert "reasoning took the budget" in probed["cut_buffered"]["message"]
    assert probed.named("ok") >= WHOLES
    assert not probed.named("fault")


@pytest.mark.parametrize(
    ("labels", "faults", "reasons"),
    [
        ({"stop": "eos_reached"}, WHOLES, {"eos_reached": "stop"}),
        ({"stop": None}, WHOLES, {"": "stop"}),
        ({"length": "out_of_room"}, CUTS, {"out_of_room": "length"}),
    ],
)
def test_own_reasons_get_a_policy_that_works(fake, labels, faults, reasons):
    fake.answer(
        "Hello there, it is good to see you again after so long a time away at sea, friend."
    )
    with relabelling(fake.url, labels) as url:
        probed = Probed(url)
        pasted = run(url, "--model", "fake").stdout.splitlines()[-1]
    assert probed.named("fault") == faults
    assert probed.report["policy"] == {"reasons": reasons}
    assert eval(pasted, {"lastword": lastword}) == lastword.Policy(reasons=reasons)


def test_no_policy_calls_a_reason_whole_that_unseen_cuts_have_too(fake):
    fake.answer(
        "Hello there, it is good to see you again after so long a time away at sea, friend."
    )
    with relabelling(fake.url, {"stop": "done", "length": "done"}, usage=False) as url:
        assert Probed(url).report["policy"] == {}


def test_a_strange_reason_on_unfinished_text_is_never_called_whole(fake):
    probed = Probed(fake.url, model="unknown-reason-always")
    assert probed.named("note") >= WHOLES
    assert probed.report["policy"] == {}


def test_a_route_on_which_nothing_finishes_is_not_clean(fake):
    assert Probed(fake.url, model="error-always").named("fault") == {"answered"}


def test_one_failed_request_is_a_note(fake):
    turns = iter(range(100))
    with layer(fake.url, refuse=lambda _: next(turns) == 1 and "Slow down", status=429) as url:
        probed = Probed(url)
    assert probed.named("note") == {"answered"}
    assert probed["cut_buffered"]["status"] == "ok", "the request is sent again"
    assert probed.report["clean"]


def test_a_check_that_did_not_run_leaves_the_route_not_clean(fake):
    def refuse(fields):
        return "tools" in fields and "Forbidden"

    with layer(fake.url, refuse=refuse, status=403) as url:
        probed, printed = Probed(url), run(url, "--model", "fake").stdout
    assert (probed.not_run, probed.result.exit_code) == (TOOL_CUTS, 2)
    assert "NOT RUN    cut_tool_buffered" in printed
    assert "Not known to be clean; 2 of 15 checks did not run" in printed
    assert "No Policy is needed" not in printed


def test_a_route_that_fails_after_its_first_answer(fake):
    turns = iter(range(100))
    with layer(fake.url, refuse=lambda _: next(turns) and "Busy", status=503) as url:
        probed = Probed(url)
    assert probed.named("fault") == {"answered"}
    assert probed.not_run >= WHOLES | TOOL_CUTS | {"cut_buffered", "streaming", "prefill"}


@pytest.mark.parametrize("behind", ["mock", "ordinary"])
@pytest.mark.parametrize("new_ids", [False, True])
def test_a_cache_that_answers_every_prompt_alike(fake, behind, new_ids):
    stored, serials = {}, iter(range(100))

    def cached(pieces):
        body = b"".join(pieces)
        body = stored.setdefault(body.startswith(b"data:"), body)
        return [body.replace(b"chatcmpl", b"chatcmpl%d" % next(serials)) if new_ids else body]

    with (
        ordinary(0) as other,
        layer(fake.url if behind == "mock" else other, pieces=cached, unpaced=True) as url,
    ):
        assert Probed(url)["cache"]["status"] == "fault"


@pytest.mark.parametrize("passes_headers", [True, False])
@pytest.mark.parametrize("hides", ["close", "disconnect"])
def test_a_hop_that_invents_stop_is_named(fake, hides, passes_headers):
    stop = sse({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, "[DONE]")

    def mended(pieces):
        body = b""
        try:
            for piece in pieces:
                body += piece
            dropped = hides == "close" and body.startswith(b"data:") and b"[DONE]" not in body
        except httpx2.RemoteProtocolError:
            dropped = hides == "disconnect"
        return [body + stop * dropped]

    with layer(fake.url, pieces=mended, unpaced=True, passes_headers=passes_headers) as url:
        probed = Probed(url, "--direct", fake.url)
    assert probed.named("fault") == {"dropped_stream"}
    assert probed["dropped_stream"]["side"] == "route"
    assert 'invents "stop"' in probed["dropped_stream"]["message"]
    assert "server: BaseHTTP" in probed["dropped_stream"]["message"]


def test_no_drop_is_asked_of_an_ordinary_server():
    with ordinary(0) as url:
        assert "dropped_stream" not in Probed(url)


def test_a_missing_last_event(fake):
    with replacing(fake.url, b"data: [DONE]\n\n", b"") as url:
        assert Probed(url).named("fault") == {"terminal_event"}


@pytest.mark.parametrize("fault", ["close-always", "disconnect-always", "reset-always"])
def test_streams_that_break(fake, fault):
    probed = Probed(fake.url, model=fault)
    assert probed.named("fault") == {"terminal_event", "answered"}
    assert probed.named("undecided") >= CUTS


def test_a_layer_that_answers_a_stream_with_one_body(fake):
    def buffered(fields):
        return {k: v for k, v in fields.items() if not k.startswith("stream")}

    with layer(fake.url, request=buffered, unpaced=True) as url:
        assert "one JSON body" in Probed(url)["terminal_event"]["message"]


def test_a_layer_that_drops_the_usage_option(fake):
    with layer(fake.url, request=lambda fields: fields | {"stream_options": None}) as url:
        probed = Probed(url)
    assert probed.named("fault") == {"usage"}
    assert probed["usage"]["message"].startswith("streamed answers")


def test_a_route_that_ignores_the_cap_gets_one_request():
    seen = []

    def uncapped(fields):
        seen.append(fields)
        return fields | {"max_tokens": 10**6}

    with ordinary(0.001) as upstream, layer(upstream, request=uncapped) as url:
        probed = Probed(url, "--timeouts")
    assert probed.named("fault") == {"cap"}
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("prefill", "status", "words"),
    [
        ("honour", "ok", "honoured"),
        ("echo", "ok", "echoed"),
        ("ignore", "note", "silently ignored"),
        ("reject", "note", "rejected openly"),
    ],
)
def test_prefill_is_named_and_is_no_fault(fake, prefill, status, words):
    fake.prefill = prefill
    probed = Probed(fake.url, "--dialect", "anthropic")
    assert probed["prefill"]["status"] == status
    assert words in probed["prefill"]["message"]
    assert probed["quoted_tail"]["status"] == "ok"
    assert probed.report["clean"]


def test_a_model_that_cannot_be_continued_needs_buffered_delivery(fake):
    fake.prefill = "ignore"
    fake.answer().on_quote(lambda tail, rest: "Certainly. Where was I? Let me think of something.")
    probed = Probed(fake.url)
    assert probed.named("note") == {"prefill", "quoted_tail"}
    assert probed.report["policy"] == {"delivery": "buffered"}


def test_fields_that_a_server_rejects_are_left_out(fake):
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
        "stream_options": "Extra inputs are not permitted: stream_options",
    }
    with layer(
        fake.url, refuse=lambda fields: next(map(complaints.get, fields.keys() & complaints), None)
    ) as url:
        probed = Probed(url)
    assert not probed.named("fault")
    assert probed.named("ok") >= CUTS | TOOL_CUTS
    assert probed["usage"]["status"] == "note"


def test_extra_fields_reach_every_request_but_cannot_lift_the_cap(fake):
    extra = {"think": False, "options": {"num_ctx": 512, "num_predict": 9999}}
    Probed(fake.url, "--dialect", "ollama", "--extra", json.dumps(extra))
    for request in fake.requests:
        assert request.json["think"] is False
        assert request.json["options"]["num_ctx"] == 512
        assert request.cap <= 320


def test_a_server_that_stops_answering_is_given_up_on():
    with ordinary(0) as upstream:
        count = iter(range(100))

        def hang(fields):
            if next(count):
                hung.wait(20)
            return fields

        hung = threading.Event()
        with layer(upstream, request=hang) as url:
            probed = Probed(url, "--patience", 1)
            hung.set()
    assert probed.report["spent"]["requests"] == 3
    assert "stopped answering" in probed["prefill"]["message"]


def test_direct_names_the_side(fake):
    def without_prefill(fields):
        *earlier, last = fields["messages"]
        return fields | {"messages": earlier} if last["role"] == "assistant" else fields

    with (
        replacing(fake.url, b"data: [DONE]\n\n", b"") as provider,
        layer(provider, request=without_prefill) as inner,
        replacing(inner, b'"length"', b'"stop"') as route,
    ):
        probed = Probed(route, "--direct", provider)
    sides = {name: probed[name]["side"] for name in probed.named("fault")}
    ours = dict.fromkeys(CUTS | TOOL_CUTS | {"prefill"}, "route")
    assert sides == ours | {"terminal_event": "provider"}
    assert probed.report["direct"]["url"].startswith(provider)


def test_a_reason_cannot_steer_the_terminal(fake):
    with relabelling(fake.url, {"length": "\x1b[2J\nx"}) as url:
        output = run(url, "--model", "fake").stdout
    assert "\x1b" not in output
    assert r"\x1b[2J\nx" in output


def test_importing_lastword_or_its_command_line_loads_no_probe():
    code = "import sys, lastword.cli.main; print([m for m in sys.modules if 'probe.apis' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"

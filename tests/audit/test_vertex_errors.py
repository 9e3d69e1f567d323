"""A failed line of a Vertex batch has the HTTP phrase and the model's own error in `status`."""

import json

import pytest

ERRORS = {
    "Gemini": {"error": {"code": 400, "message": "No.", "status": "INVALID_ARGUMENT"}},
    "Claude": {"type": "error", "error": {"type": "invalid_request_error", "message": "No."}},
}


def failed(status):
    return {"custom_id": "a", "status": status, "processed_time": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize("model", ERRORS)
def test_the_error_is_read_past_its_phrase(audit, model):
    body = json.dumps(ERRORS[model])
    with_phrase, bare = (audit([failed(status)]) for status in (f"Bad Request: {body}", body))
    assert with_phrase.formats == {"gemini-batch": 1}
    assert with_phrase.groups == bare.groups


def test_its_code_counts(audit):
    report = audit([failed('Bad Request: {"error": {"code": 429, "message": "No."}}')])
    assert report.cause == {"rate_limit": 1}

from typing import get_args

import pytest
from openai.types.responses import ResponseError

import lastword
from lastword.dialects.problems import problem_in, wait_in_headers
from tests.support.wire import chat

CUT_JSON = "max completion tokens reached before generating a valid document"


@pytest.mark.parametrize(
    ("status", "error", "summary", "transient"),
    [
        (529, {"type": "overloaded_error"}, "error (overloaded)", True),
        (503, {"status": "UNAVAILABLE"}, "error (overloaded)", True),
        (500, {"message": "Oops"}, "error (provider_error)", True),
        (408, {"message": "Slow"}, "error (provider_error)", True),
        (429, {"message": "Slow down"}, "error (rate_limit)", True),
        (429, {"message": "Too many tokens, please wait"}, "error (rate_limit)", True),
        (429, {"code": "insufficient_quota"}, "error (rate_limit)", False),
        (401, {"message": "Bad key"}, "error (provider_error)", False),
        (200, {"type": "invalid_request_error"}, "error (provider_error)", False),
        (200, {"type": "server_error", "message": "invalid state"}, "error (provider_error)", True),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, "error (context_window)", False),
        (400, {"message": "total number of tokens in the prompt cannot exceed 4081"}, "error (context_window)", False),
        (400, {"error_type": "TOO_MANY_TOKENS", "message": "max tokens must be less than or equal to 9"}, "error (provider_error)", False),
        (400, {"code": "content_filter"}, "content_filter (prompt)", False),
        (400, {"message": "Output blocked by content filtering policy"}, "content_filter (output)", False),
        (400, {"code": "tool_use_failed"}, "error (malformed_tool_call)", False),
        (400, {"message": "max_tokens or model output limit was reached"}, "length (output_budget)", False),
        (400, {"message": "max_tokens: 9 > 8, which is the maximum"}, "error (provider_error)", False),
        (400, {"message": "max_tokens is too large", "code": "x"}, "error (provider_error)", False),
        (400, {"code": "json_validate_failed", "failed_generation": CUT_JSON}, "length (output_budget)", False),
        (400, {"code": "json_validate_failed", "failed_generation": "{"}, "error (provider_error)", False),
        (413, {"code": "rate_limit_exceeded", "message": "Request too large for model `m` on tokens per minute (TPM)"}, "error (rate_limit)", False),
        (429, {"type": "usage_limit_reached"}, "error (rate_limit)", False),
        (400, {"message": "billing_policy: Extra inputs are not permitted"}, "error (provider_error)", False),
        (400, {"message": "The input (9 tokens) is longer than the model's context length (8 tokens)."}, "error (context_window)", False),
        (400, {"message": "invalid params, context window exceeds limit"}, "error (context_window)", False),
        (400, {"message": "Your request exceeded model token limit: 8"}, "error (context_window)", False),
        (422, {"message": "`inputs` tokens + `max_new_tokens` must be <= 8"}, "error (context_window)", False),
        (400, {"message": "Range of input length should be [1, 8]"}, "error (context_window)", False),
        (400, {"message": "Input length 9 exceeds the maximum allowed input length of 8 tokens."}, "error (context_window)", False),
        (400, {"message": "The decoder prompt (length 9) is longer than the maximum model length of 8."}, "error (context_window)", False),
        (400, {"message": "the model is loaded with context length of only 8 tokens"}, "error (context_window)", False),
        (400, {"message": "the input token count is 9 but model only supports up to 8."}, "error (context_window)", False),
        (200, {"code": "bio_policy"}, "content_filter (prompt)", False),
        (200, {"code": "cyber_policy"}, "content_filter (prompt)", False),
        (200, {"code": "misalignment_policy_violation"}, "content_filter (output)", False),
        (200, {"code": "moderation_blocked", "moderation_details": {"moderation_stage": "output"}}, "content_filter (output)", False),
        (200, {"code": "slow_down"}, "error (overloaded)", True),
    ],
)  # fmt: skip
def test_classes(status, error, summary, transient):
    assert lastword.diagnose({"error": error}, status=status).summary == summary
    assert problem_in(error, status if status != 200 else None).meaning.transient == transient


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 9000. This model supports at most 4096 completion tokens",
        "max_tokens: 9000 > 4096, which is the maximum allowed number of output tokens",
        "a maxOutputTokens value of 9000 but the supported range is from 1 (inclusive) to 4097 (exclusive).",
        "The maximum tokens you requested exceeds the model limit of 4096.",
        "the valid range of max_tokens is [1, 4096]",
        "max_tokens (9000) exceeds model's maximum output tokens (4096)",
        "max_tokens (current value: 9000) must be between 0 and 4096",
        "Range of max_tokens should be [1, 4096]",
        "`max_tokens` must be less than or equal to `4096`",
        "Input validation error: `max_new_tokens` must be <= 4096. Given: 9000",
        {"metadata": {"raw": "This model supports at most 4,096 completion tokens."}},
    ],
)
def test_the_models_limit_is_read(message):
    assert problem_in(message).model_limit() == 4096


@pytest.mark.parametrize(
    "message",
    [
        "input length and `max_tokens` exceed context limit: 100 + 9000 > 4196",
        "maximum context length is 4196 tokens. You requested 9100 (100 in the messages, 9000",
        "maximum context length is 4196 tokens and your request has 100 input tokens",
        "max_tokens=9000 cannot be greater than max_model_len=4146",
        "maximum context length is 4146 tokens. Your prompt contains at least 1147 input tokens",
        "maximum context length of 4196 tokens. You requested 100 tokens from the input messages",
        "You passed 1147 input tokens. However, the model's context length is only 4146 tokens",
        "`inputs` tokens + `max_new_tokens` must be <= 4196. Given: 100 `inputs` tokens and 9000",
    ],
)
def test_the_room_in_the_window_is_read(message):
    problem = problem_in(message)
    assert (problem.model_limit(), problem.room_in_window(50)) == (None, 4096)


@pytest.mark.parametrize(
    "message",
    [
        "messages: length must be less than or equal to 20",
        "temperature must be less than or equal to 2; max_tokens is fine",
        "candidateCount is 9 but the supported range is from 1 (inclusive) to 9 (exclusive)",
    ],
)
def test_a_limit_on_something_else_is_not_the_models(message):
    assert problem_in(message).model_limit() is None


@pytest.mark.parametrize(
    "message",
    [
        "Requests with max_tokens > 2000 must have stream=true",
        "You requested up to 4096 tokens, but can only afford 2000.",
        "Request too large for m on tokens per min (TPM): Limit 6000, Requested 8096.",
    ],
)
def test_a_cap_that_the_account_can_pay_for_is_not_the_models_limit(message):
    problem = problem_in(message)
    assert (problem.model_limit(), problem.cap_that_fits(4096, None)) == (None, 2000)


@pytest.mark.parametrize(
    ("body", "summary"),
    [
        ({"choices": None, "base_resp": {"status_code": 1002, "status_msg": "x"}}, "error (rate_limit)"),
        ({"base_resp": {"status_code": 1026, "status_msg": "x"}}, "content_filter (prompt)"),
        ({"error_code": 336003, "error_msg": "x"}, "error (provider_error)"),
        ({"code": "Throttling", "message": "x", "request_id": "r"}, "error (rate_limit)"),
        ({"code": 503, "msg": "x", "success": False}, "error (overloaded)"),
        ({"success": False, "errors": [{"code": 7, "message": "x"}]}, "error (provider_error)"),
        ({"Response": {"Error": {"Code": "InvalidParameter", "Message": "x"}}}, "error (provider_error)"),
        (chat() | {"base_resp": {"status_code": 0, "status_msg": "success"}}, "stop"),
        (chat() | {"code": 0, "msg": "done"}, "stop"),
        (chat() | {"code": 10000, "msg": "done"}, "stop"),
    ],
)  # fmt: skip
def test_vendors_envelopes(body, summary):
    assert lastword.diagnose(body).summary == summary


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"message": "Try again in 23 seconds."}, 23),
        ({"message": "Please try again in 250ms."}, 0.25),
        ({"message": "Please retry after 2 minutes"}, 120),
        ({"details": [{"retryDelay": "8.5s"}]}, 8.5),
        ({"message": "Try again later."}, None),
    ],
)
def test_waits_in_errors(error, seconds):
    assert problem_in(error).retry_after == seconds


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:01 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_waits_in_headers(headers, seconds):
    assert wait_in_headers(headers, 100.0) == seconds


def test_few_of_a_failed_responses_codes_are_worth_another_request():
    codes = get_args(ResponseError.model_fields["code"].annotation)
    transient = {code for code in codes if problem_in({"code": code}).meaning.transient}
    assert transient == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}

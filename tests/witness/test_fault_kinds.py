"""Telling from a server's error what went wrong, and how long to wait."""

import json
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.witness.faults import classify, retry_after

ALIBABA = "Quota exceeded. See https://help.aliyun.com/zh/model-studio/error-code#token-limit"
GEMINI = "The input token count (34000) exceeds the maximum number of tokens allowed (32768)."
UNVERIFIED = "Your organization must be verified to stream this model."

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@quick
@given(
    body=st.binary(max_size=30)
    | st.builds(lambda n: json.dumps({"error": n}).encode(), st.floats()),
    case=st.sampled_from(
        [(400, "bad_request"), (401, "bad_key"), (429, "rate_limited"), (502, "server_error")]
    ),
)
def test_a_body_that_says_nothing_leaves_the_kind_to_the_status(body, case):
    status, kind = case
    assert classify(status, body).kind == kind


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, {"error": {"message": "slow down"}}, "rate_limited"),
        (429, {"error": {"message": "pay", "code": "insufficient_quota"}}, "no_quota"),
        (200, {"error": {"code": 429}}, "rate_limited"),
        (200, {"error": {"code": 401, "message": "who?"}}, "bad_key"),
        (402, {"error": {"message": "pay"}}, "no_quota"),
        (403, {"error": {"message": "not for this region"}}, "forbidden"),
        (404, {"error": {"message": "No endpoints found that support image input"}}, "no_vision"),
        (404, {"error": {"message": "The model `x` does not exist."}}, "unknown_model"),
        (404, {"detail": "Not Found"}, "not_found"),
        (400, {"object": "error", "message": "Model only supports text input"}, "no_vision"),
        (400, {"error": {"message": "At most 0 image(s) may be provided"}}, "no_vision"),
        (400, {"error": {"message": "At most 1 image(s) may be provided"}}, "image_rejected"),
        (500, {"error": {"type": "exceed_context_size_error", "code": 500}}, "context_overflow"),
        (503, {"error": "queue is full"}, "server_error"),
        (500, {"error": {"code": 500, "message": "image input is not supported"}}, "no_vision"),
        (400, {"error": {"message": "700 tokens overrun the context size"}}, "context_overflow"),
        (400, {"detail": "Too long: the model takes at most 64 tokens."}, "context_overflow"),
        (422, {"detail": "Unexpected fields: min_p"}, "bad_parameter"),
        (500, "It broke", "server_error"),
        (500, {"error": {"message": "Context size has been exceeded."}}, "server_error"),
        (503, {"error": {"message": "model m: pod not found"}}, "server_error"),
        (429, {"error": {"type": "insufficient_quota", "message": ALIBABA}}, "rate_limited"),
        (429, {"error": {"message": "Request too large for m on tokens"}}, "request_too_large"),
        (400, [{"error": {"message": "API key not valid. Please pass a valid one."}}], "bad_key"),
        (400, {"error": {"message": "Your credit balance is too low to access it."}}, "no_quota"),
        (400, {"error": {"message": "Budget has been exceeded! Current cost: 9"}}, "no_quota"),
        (400, {"message": '"auto" tool choice requires --enable-auto-tool-choice'}, "no_tools"),
        (400, {"error": {"message": GEMINI}}, "context_overflow"),
        (400, {"error": {"message": "Filtered.", "code": "content_filter"}}, "content_filter"),
        (400, {"error": {"message": "Streaming is not supported for this model"}}, "no_stream"),
        (400, {"error": {"message": UNVERIFIED, "code": "unsupported_value"}}, "no_stream"),
        (400, {"error": {"message": "logprobs is not supported with stream"}}, "bad_request"),
        (400, {"error": {"message": "Unsupported parameter: stream_options"}}, "bad_parameter"),
        (400, {"error": "Unsupported: this model only supports stream mode"}, "bad_request"),
        (407, "", "bad_proxy"),
    ],
)
def test_errors_are_classified_by_their_body_first(status, body, kind):
    assert classify(status, json.dumps(body).encode()).kind == kind


def test_a_routers_error_shows_what_its_provider_said():
    cause = {"raw": json.dumps({"error": {"message": "Bad image"}}), "provider_name": "Acme"}
    body = {"error": {"message": "Provider returned error", "code": 400, "metadata": cause}}
    assert "(Acme said: Bad image)" in str(classify(400, json.dumps(body).encode()))


def test_retry_after_in_each_of_its_forms(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1000)
    assert retry_after({"Retry-After": "2"}) == 2
    assert retry_after({"Retry-After": "2", "Retry-After-Ms": "250"}) == 0.25
    assert retry_after({"Retry-After": formatdate(1030, usegmt=True)}) == 30
    assert retry_after({"Retry-After": "soon"}) == retry_after({}) == 0

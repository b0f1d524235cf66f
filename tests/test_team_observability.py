"""Traces, as OpenTelemetry's own protobuf classes read them; JSON logs; and metrics."""

import base64
import json
import re
import time

import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness import CHAT, Cut, Pause, Script, Turn, Upstream, events, eventually, sse
from team import Replica, key, secret

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
JOINED = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
PROMPT = "the launch code is zebra"


class Collector(Upstream):
    def __init__(self):
        super().__init__()
        self.responder = lambda seen: Script([b""], headers={"content-type": "application/x-protobuf"})
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}

    def resources(self):
        return [it for seen in self.seen for it in ExportTraceServiceRequest.FromString(seen.raw).resource_spans]

    def spans(self):
        spans = [span for it in self.resources() for scope in it.scope_spans for span in scope.spans]
        return sorted(spans, key=lambda span: span.start_time_unix_nano)

    def below(self, parent):
        spans = [span for span in self.spans() if span.parent_span_id == parent.span_id]
        assert all(parent.start_time_unix_nano <= span.start_time_unix_nano for span in spans)
        assert all(span.start_time_unix_nano <= span.end_time_unix_nano <= parent.end_time_unix_nano for span in spans)
        return spans

    def requests(self):
        return [span for span in self.spans() if span.kind == Span.SPAN_KIND_SERVER]


@pytest.fixture
def collector():
    running = Collector()
    yield running
    running.close()


def attributes(owner):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in owner.attributes}


def test_a_request_its_calls_and_their_attempts_join_the_callers_trace(team, collector):
    env = {"OTEL_SERVICE_NAME": "llm", "OTEL_RESOURCE_ATTRIBUTES": "team=a%20b", "OTEL_EXPORTER_OTLP_HEADERS": "x-k=v"}
    gateway = team.start(key("ann"), env=collector.env | env, retries=1)
    team.upstream.play(*[Script.json({"error": {"message": f"cannot take `{PROMPT}`"}}, 500)] * 2)
    assert gateway.ask("ann", "backed", text=PROMPT, stream=True, headers=JOINED).status_code == 200
    gateway.stop()

    [request] = collector.requests()
    assert (request.name, request.parent_span_id.hex()) == ("POST /v1/chat/completions", PARENT)
    assert attributes(request).items() >= {"switchyard.route": "backed", "switchyard.key_name": "ann"}.items()
    failed, answered = collector.below(request)
    assert [(span.name, span.status.code) for span in (failed, answered)] == [
        ("chat strong", Status.STATUS_CODE_ERROR),
        ("chat weak", Status.STATUS_CODE_UNSET),
    ]
    said = attributes(answered)
    names = ["operation.name", "provider.name", "request.model", "usage.input_tokens", "usage.output_tokens"]
    assert [said[f"gen_ai.{name}"] for name in names] == ["chat", "openai", "weak", 100, 100]
    assert said["switchyard.cost_usd"] == 0.02 and said["gen_ai.response.time_to_first_chunk"] > 0
    attempts = [
        [attributes(it)["http.response.status_code"] for it in collector.below(call)] for call in (failed, answered)
    ]
    assert attempts == [[500, 500], [200]]
    assert {span.trace_id.hex() for span in collector.spans()} == {TRACE}

    [seen] = collector.seen
    assert (seen.path, seen.headers["x-k"], seen.headers["content-type"]) == (
        "/v1/traces",
        "v",
        "application/x-protobuf",
    )
    assert attributes(collector.resources()[0].resource).items() >= {"service.name": "llm", "team": "a b"}.items()
    for private in ["zebra", "from weak", secret("ann"), Replica.UPSTREAM_KEY]:
        assert private.encode() not in seen.raw


def test_a_call_for_embeddings_is_named_as_one(team, collector):
    gateway = team.start(key("ann"), env=collector.env)
    team.upstream.play(Script.json({"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 3}}))
    gateway.http.post("/v1/embeddings", json={"model": "weak", "input": "Hi"}, headers=gateway.shown("ann"))
    gateway.stop()
    [call] = collector.below(*collector.requests())
    assert (call.name, attributes(call)["gen_ai.usage.input_tokens"]) == ("embeddings weak", 3)


def test_judges_refusals_and_broken_streams_have_their_spans(team, collector):
    gateway = team.start(key("ann"), env=collector.env)
    gateway.ask("ann", "escalating", text=PROMPT)
    gateway.ask("eve")
    gateway.ask("ann", PROMPT)
    team.upstream.play(Script.stream([*sse(CHAT, events(CHAT, Turn(text="Hello there")))[:3], Pause(0.2), Cut()]))
    gateway.ask("ann", stream=True)
    gateway.stop()

    judged, *refused, broken = collector.requests()
    assert [attributes(it)["switchyard.purpose"] for it in collector.below(judged)] == ["draft", "judgement", "answer"]
    assert [attributes(it)["http.response.status_code"] for it in refused] == [401, 404]
    [call] = collector.below(broken)
    assert {attributes(it)["error.type"] for it in (broken, call, *collector.below(call))} == {"transport"}
    assert not any(b"zebra" in seen.raw or b"circles" in seen.raw for seen in collector.seen)


@pytest.mark.parametrize(
    ("env", "traceparent", "count"),
    [
        ({}, f"00-{TRACE}-{PARENT}-00", 0),
        ({}, f"00-{'0' * 32}-{PARENT}-00", 1),
        ({"OTEL_TRACES_SAMPLER": "always_on"}, f"00-{TRACE}-{PARENT}-00", 1),
        ({"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, "nonsense", 0),
        ({"OTEL_SDK_DISABLED": "TRUE"}, JOINED["traceparent"], 0),
        ({"OTEL_TRACES_EXPORTER": "none"}, JOINED["traceparent"], 0),
    ],
)
def test_the_variables_and_the_caller_decide_what_is_sampled(team, collector, env, traceparent, count):
    gateway = team.start("", env=collector.env | env)
    assert gateway.ask("anyone", headers={"traceparent": traceparent}).status_code == 200
    gateway.stop()
    assert len(collector.requests()) == count


def test_a_variable_that_cannot_be_honoured_stops_the_start(team, collector):
    with pytest.raises(RuntimeError, match="`OTEL_EXPORTER_OTLP_PROTOCOL` must be `http/protobuf`"):
        team.start("", env=collector.env | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})


def test_a_failing_collector_costs_spans_and_no_request(team, collector):
    collector.responder = lambda seen: Script.json({}, 400)
    gateway = team.start("", env=collector.env | {"OTEL_BSP_SCHEDULE_DELAY": "10"})
    assert gateway.ask("anyone").status_code == 200
    eventually(lambda: "switchyard_spans_dropped_total 3\n" in gateway.http.get("/metrics").text)


def test_a_collector_is_left_alone_for_as_long_as_it_asks(team, collector):
    times = []

    def respond(_):
        times.append(time.monotonic())
        return Script.json({}, 503, {"retry-after": "1"}) if len(times) == 1 else Script([b""])

    collector.responder = respond
    zeros = {"OTEL_BSP_SCHEDULE_DELAY": "0", "OTEL_EXPORTER_OTLP_TIMEOUT": "0"}
    assert team.start("", env=collector.env | zeros).ask("anyone").status_code == 200
    eventually(lambda: len(times) > 1)
    assert times[1] - times[0] >= 1 and collector.seen[0].raw == collector.seen[1].raw


@pytest.mark.parametrize("headers, scheme", [({}, "http"), ({"x-forwarded-proto": "https"}, "https")])
def test_http_spans_have_the_urls_that_the_conventions_require(team, collector, headers, scheme):
    gateway = team.start("", env=collector.env)
    gateway.ask("anyone", headers=headers)
    gateway.stop()
    request, _, attempt = map(attributes, collector.spans())
    assert request["url.scheme"] == scheme
    assert attempt["url.full"] == f"{team.upstream.url}/v1/chat/completions"


def test_spans_are_sent_as_json_if_that_is_asked_for(team, collector):
    gateway = team.start("", env=collector.env | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"})
    gateway.ask("anyone", headers=JOINED, stream=True)
    gateway.stop()
    [seen] = collector.seen
    assert seen.headers["content-type"] == "application/json"

    # OTLP's JSON differs from protobuf's own only in having its ids in hexadecimal.
    def in_base64(found):
        return found[1] + base64.b64encode(bytes.fromhex(found[2])).decode()

    export = Parse(re.sub(r'(Id":")([0-9a-f]*)', in_base64, seen.raw.decode()), ExportTraceServiceRequest())
    call, attempt, request = export.resource_spans[0].scope_spans[0].spans
    assert (request.trace_id.hex(), request.parent_span_id.hex()) == (TRACE, PARENT)
    assert (call.parent_span_id, attempt.parent_span_id) == (request.span_id, call.span_id)
    assert request.kind == Span.SPAN_KIND_SERVER and request.start_time_unix_nano < request.end_time_unix_nano
    said = attributes(call)
    assert (said["gen_ai.usage.input_tokens"], said["gen_ai.request.stream"]) == (100, True)
    assert said["switchyard.cost_usd"] > 0


def test_every_line_of_a_json_log_is_an_object(team, collector):
    gateway = team.start(key("ann"), args=("--log-format", "json"), env=collector.env)
    session = 'a "quoted" \\ name'
    gateway.ask("ann", text=PROMPT, headers=JOINED | {"x-switchyard-session-id": session})
    gateway.ask("ann", "two\nlines")
    gateway.stop()
    lines = [json.loads(line) for line in gateway.log.splitlines()]
    [line] = [line for line in lines if line.get("status") == 200]
    expected = {"level": "INFO", "key": "ann", "selected_model": "strong", "session_id": session, "trace_id": TRACE}
    assert line.items() >= expected.items() and isinstance(line["handling_duration_ms"], int)
    assert "zebra" not in gateway.log and secret("ann") not in gateway.log


def test_metrics_show_first_tokens_and_breakers_and_take_no_label_from_a_caller(team):
    gateway = team.start(key("ann") + key("root", "admin = true"))
    team.upstream.responder = lambda seen: team.respond(seen) if seen.body["model"] == "weak" else Script.json({}, 500)
    for n in range(5):
        gateway.ask("ann", f"big-zebra{n}", headers={"x-switchyard-session-id": f"zebra{n}"})
        gateway.ask(f"zebra{n}")
        gateway.ask("ann", f"zebra{n}")
    gateway.ask("ann", "weak", stream=True)
    text = gateway.get("root", "/metrics").text
    series = dict(re.findall(r"^switchyard_(\S+) (\S+)$", text, re.MULTILINE))
    assert series['time_to_first_token_ms_count{model="weak"}'] == series["store_up"] == "1"
    assert [series[f'breaker_open{{target="{name}"}}'] for name in ("strong", "weak")] == ["1", "0"]
    assert "zebra" not in text


CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}


def conversation(span):
    names = ["system_instructions", "input.messages", "output.messages"]
    return [json.loads(attributes(span).get(f"gen_ai.{name}", "null")) for name in names]


def text(content):
    return {"type": "text", "content": content}


@pytest.mark.parametrize("stream", [False, True])
def test_on_request_the_answering_call_shows_the_conversation(team, collector, stream):
    gateway = team.start(key("ann"), env=collector.env | CONTENT)
    call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": '{"at": "sky"}'}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": PROMPT}, image]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": 'It is "blue".'},
    ]
    assert gateway.ask("ann", "escalating", messages=messages, stream=stream).status_code == 200
    gateway.stop()

    draft, judgement, answered = collector.below(*collector.requests())
    assert conversation(draft) == conversation(judgement) == [None] * 3
    assert attributes(answered)["gen_ai.usage.output_tokens"] == 100
    assert conversation(answered) == [
        [text("Be brief.")],
        [
            {"role": "user", "parts": [text(PROMPT), {"type": "image"}]},
            {
                "role": "assistant",
                "parts": [{"type": "tool_call", "id": "call_1", "name": "look", "arguments": {"at": "sky"}}],
            },
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_1", "response": 'It is "blue".'}]},
        ],
        [{"role": "assistant", "parts": [text("from strong")], "finish_reason": "stop"}],
    ]


def test_a_long_conversation_keeps_its_end_within_the_limit(team, collector):
    gateway = team.start(key("ann"), env=collector.env | CONTENT | {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "1000"})
    long = 'é"\n' * 2000
    turns = [{"role": "user", "content": long}, {"role": "assistant", "content": long}] * 20
    team.upstream.play(Script.stream([*sse(CHAT, events(CHAT, Turn(text=long)))[:-3], Pause(0.2), Cut()]))
    messages = [{"role": "system", "content": long}, *turns, {"role": "user", "content": PROMPT}]
    gateway.ask("ann", messages=messages, stream=True)
    gateway.stop()

    [call] = collector.below(*collector.requests())
    assert max(len(str(value).encode()) for value in attributes(call).values()) <= 1000
    [instruction], [*_, earlier, last], [reply] = conversation(call)
    assert (last["parts"], reply["finish_reason"]) == ([text(PROMPT)], "error")
    for part in (instruction, *earlier["parts"], *reply["parts"]):
        assert part["content"].startswith(long[:99]) and part["content"].endswith("[cut]")

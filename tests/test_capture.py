"""`--capture` keeps what was really sent, and `switchyard inspect` shows it."""

import json
import os
import pty
import random
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from command import program_path
from harness import (
    CHAT,
    FORMATS,
    MESSAGES,
    RESPONSES,
    Cut,
    Gateway,
    Pause,
    Script,
    Turn,
    answer,
    ask,
    events,
    eventually,
    sse,
)
from metered import chat, used

ROOT = Path(__file__).parents[1]
VERSION_1 = Path(__file__).parent / "fixtures/captures-v1"
ALL, FAILED = '[capture]\nkeep = "all"\n', '[capture]\nkeep = "failed"\n'


def refusal(message="No.", status=400, headers=None):
    return Script.json({"error": {"message": message}}, status, headers)


def folder(metered):
    return metered.ledger.with_name("captures")


def inspect(metered, *arguments):
    done = metered.run("inspect", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def listed(metered, count):
    eventually(lambda: len(list(folder(metered).glob("*.capture"))) >= count)
    return inspect(metered, "--list", "--json")


def latest(metered, count=1):
    assert len(listed(metered, count)) == count
    return inspect(metered, "--json")


def part(metered, *arguments):
    path = metered.gateway.folder / "part"
    inspect(metered, "--out", str(path), *arguments)
    return path.read_bytes()


def stop(metered):
    metered.gateway.process.terminate()
    assert metered.gateway.process.wait(30) == 0


def test_serve_keeps_nothing_unless_it_is_asked_to(metered):
    assert metered.ask("big", refusal()).status_code == 400
    stop(metered)
    assert not folder(metered).exists()
    done = metered.run("inspect")
    assert done.returncode == 1 and "--capture failed" in done.stderr


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", FORMATS)
@pytest.mark.parametrize("caller", FORMATS)
def test_all_four_bodies_are_kept_byte_for_byte(start_metered, caller, provider, stream):
    metered = start_metered(ALL)
    metered.upstream.play(script := answer(provider, Turn(text="Grüße 🙂"), stream=stream))
    request = json.dumps(ask(caller, provider, "naïve " * 500, stream=stream), indent=3).encode()
    response = metered.gateway.post(caller, request)
    exchange = latest(metered)
    assert part(metered) == request
    assert part(metered, "--part", "sent") == metered.upstream.seen[0].raw
    assert part(metered, "--part", "received") == b"".join(script.parts)
    assert part(metered, "--part", "reply") == response.content
    assert ("content-length" in response.headers) != stream
    assert (exchange["status"], exchange["has_failed"], exchange["format"]) == (200, False, caller)
    assert exchange["id"] == metered.rows()[0]["request"]


def test_each_attempt_is_kept_with_its_error_and_its_diagnostics(start_metered):
    metered = start_metered(FAILED)
    metered.upstream.play(refusal("Busy.", 503), refusal("Bad schema."))
    metered.gateway.post(MESSAGES, ask(MESSAGES, CHAT, top_k=5) | {"model": "small"})
    exchange = latest(metered)
    assert [(it["model"], it["provider"], it["status"], it["error"]) for it in exchange["attempts"]] == [
        ("small", CHAT, 503, "Busy."),
        ("big", CHAT, 400, "Bad schema."),
    ]
    assert [part(metered, "--attempt", number) for number in "12"] == [seen.raw for seen in metered.upstream.seen]
    [diagnostic] = exchange["attempts"][0]["diagnostics"]
    assert "top_k" in diagnostic and exchange["diagnostics"] == [diagnostic]
    shown = inspect(metered, str(exchange["id"]))
    for words in ("Attempt 1: `small`", "Attempt 2: `big`", "Bad schema.", diagnostic, metered.upstream.url):
        assert words in shown
    assert re.search(rf"^{exchange['id']} .* 400 +small +big +2 +Bad schema.$", inspect(metered, "--list"), re.M)


def test_failed_leaves_out_answers_also_those_of_a_fallback(start_metered):
    metered = start_metered(FAILED)
    assert metered.ask("big", used(10)).status_code == 200
    assert metered.ask("small", refusal(status=503), used(10)).status_code == 200
    assert metered.ask("big", refusal("The third.")).status_code == 400
    stop(metered)
    assert [exchange["error"] for exchange in listed(metered, 1)] == ["The third."]


def test_a_stream_that_breaks_has_failed(start_metered):
    metered = start_metered(FAILED)
    begun = sse(CHAT, events(CHAT, Turn(text="Half of an answer")))[:3]
    response = metered.ask("big", Script.stream([*begun, Pause(0.2), Cut()]), stream=True)
    exchange = latest(metered)
    assert (exchange["status"], exchange["has_failed"]) == (200, True)
    assert "broke" in exchange["error"] and "broke" in exchange["attempts"][0]["error"]
    assert part(metered, "--part", "received") == b"".join(begun)
    assert part(metered, "--part", "reply") == response.content


def test_a_caller_who_leaves_is_shown_as_that(start_metered):
    metered = start_metered(ALL)
    metered.upstream.play(Script.stream([*sse(CHAT, events(CHAT, Turn(text="A long answer")))[:3], Pause(30)]))
    metered.gateway.open(CHAT, ask(CHAT, CHAT, stream=True)).close()
    exchange = latest(metered)
    assert (exchange["status"], exchange["has_failed"]) == (499, False)


@pytest.mark.parametrize("body", [b'{"model": "nobody", "messages": []}', b'{"model": \xff'])
def test_a_request_that_the_gateway_refuses_is_kept(start_metered, body):
    metered = start_metered(FAILED)
    response = metered.gateway.post(CHAT, body)
    exchange = latest(metered)
    assert (exchange["status"], exchange["error"]) == (response.status_code, response.json()["error"]["message"])
    assert part(metered) == body
    assert "no provider was called" in metered.run("inspect", "--part", "sent").stderr


def test_a_call_that_cannot_be_written_for_its_target_is_an_attempt_with_nothing_sent(start_metered):
    metered = start_metered(FAILED)
    audio = [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]
    metered.gateway.post(CHAT, ask(CHAT, MESSAGES) | {"messages": [{"role": "user", "content": audio}]})
    [attempt] = latest(metered)["attempts"]
    assert attempt["request"] is None and "audio" in attempt["error"]


def test_no_credential_is_kept_and_only_the_user_can_read_the_rest(start_metered):
    secrets = {
        name: f"{name}-9f8e7d6c5b4a/3210"
        for name in ("query", "header", "unused", "cookie", "caller", "forwarded", "session", "team")
    }
    metered = start_metered(
        ALL
        + f"""
        [llm_clients.own]
        format = "{CHAT}"
        base_url = "http://127.0.0.1:1/v1?api_key={secrets["query"]}"
        extra_headers = {{ x-proxy-token = "{secrets["header"]}" }}
        forward_auth = true
        max_retries = 0
        [llm_clients.unused]
        format = "{CHAT}"
        base_url = "http://127.0.0.1:1/v1"
        api_key_env = "UNUSED"
        [targets.own]
        id = "own"
        llm_client = "own"
        [routes.own]
        id = "own"
        type = "passthrough"
        target = "own"
        fallbacks = ["big"]
        [keys.team]
        key_env = "TEAM"
        """,
        {"UNUSED": secrets["unused"], "TEAM": secrets["team"]},
    )
    every = " ".join([*secrets.values(), Gateway.UPSTREAM_KEY])
    metered.upstream.play(refusal(f"Not {every}", headers={"set-cookie": f"id={secrets['session']}; Path=/"}))
    headers = {
        "x-switchyard-key": secrets["team"],
        "authorization": f"Bearer {secrets['forwarded']}",
        "cookie": f"a={secrets['cookie']}; b=1",
        "x-note": every,
    }
    body = {"model": "own", "messages": chat(f"$ env\n{every}")}
    response = metered.gateway.http.post(f"/v1/chat/completions?key={secrets['caller']}", json=body, headers=headers)
    assert response.status_code == 400
    exchange = latest(metered)
    assert (exchange["key"], len(exchange["attempts"])) == ("team", 2)
    assert ["authorization", "[REDACTED]"] in exchange["attempts"][1]["request"]["headers"]
    assert json.loads(part(metered))["messages"] == chat("$ env\n" + " ".join(["[REDACTED]"] * 9))
    [file] = folder(metered).iterdir()
    assert [secret for secret in every.split() if secret.split("/")[0] in file.read_text()] == []
    modes = [path.stat().st_mode & 0o777 for path in (folder(metered), file, metered.gateway.folder / "part")]
    assert modes == [0o700, 0o600, 0o600]


def test_a_caller_without_a_key_leaves_nothing(start_metered):
    metered = start_metered(ALL + '[keys.team]\nkey_env = "TEAM"', {"TEAM": "sk-of-the-team-0123456789"})
    assert metered.ask("big").status_code == 401
    stop(metered)
    assert list(folder(metered).iterdir()) == []


def test_the_oldest_go_when_there_are_too_many_and_other_files_stay(start_metered):
    metered = start_metered(FAILED + "max_count = 3")
    (notes := folder(metered) / "notes.capture").write_text("mine")
    for number in range(7):
        metered.ask("big", refusal(f"Number {number}"))
    stop(metered)
    assert [exchange["error"] for exchange in listed(metered, 3)] == ["Number 4", "Number 5", "Number 6"]
    assert notes.read_text() == "mine"


def test_the_folder_stays_within_its_bytes_and_a_cut_body_says_so(start_metered):
    metered = start_metered(ALL + "max_bytes = 100_000")
    sizes = random.Random(7)
    for size in [*(sizes.randrange(40_000) for _ in range(20)), 300_000]:
        metered.ask("big", used(10), messages=chat("x" * size))
    stop(metered)
    assert 50_000 < sum(file.stat().st_size for file in folder(metered).iterdir()) <= 100_000
    done = metered.run("inspect", "--part", "request")
    assert len(done.stdout) == 25_000 and re.search(r"lacks its last 275,\d+ bytes", done.stderr)


def test_a_folder_that_cannot_be_written_costs_no_answer(start_metered):
    metered = start_metered(ALL)
    folder(metered).rmdir()
    folder(metered).write_text("in the way")
    assert [metered.ask("big", used(10)).status_code for _ in range(3)] == [200] * 3
    stop(metered)
    assert metered.gateway.log.count("an exchange was not captured") == 1


def test_the_flag_outranks_the_config_whose_folder_is_found(tmp_path, request):
    config = 'schema_version = 1\nroutes.a = { id = "a", type = "noop" }\ncapture = { keep = "off", path = "kept" }'
    gateway = Gateway(os.environ["GATEWAY"], config, ("--capture", "all"))
    request.addfinalizer(gateway.close)
    gateway.post(CHAT, {"model": "a", "messages": chat("Remember me")})
    eventually(lambda: list(gateway.folder.glob("kept/*.capture")))
    assert "Remember me" in run("inspect", "--config", gateway.config_path).stdout


def test_no_text_drives_the_terminal(start_metered):
    metered = start_metered(FAILED)
    hostile = "\x1b]52;c;AAAA\x07\x1b[2J\x9b31m\r\x08\x7f\u202e\nstatus 200"
    page = Script([hostile.encode()], 400, {"content-type": "text/plain"})
    metered.ask("big", page, messages=chat(hostile), session="\u009b\u202e".encode())
    assert latest(metered)["attempts"][0]["reply"]["body"]["text"] == hostile
    shown = [inspect(metered, *flags) for flags in ([], ["--full"], ["--list"])]
    shown.append(metered.run("inspect", "--json").stdout)
    screen, terminal = pty.openpty()
    home = {"HOME": str(metered.gateway.folder)}
    subprocess.run([metered.program, "inspect", "--part", "received"], env=home, stdout=terminal, check=True)
    shown.append(os.read(screen, 1000).decode().replace("\r\n", "\n"))
    os.close(screen)
    os.close(terminal)
    for text in shown:
        assert (r"\u{1b}[2J" in text or r"\u001b[2J" in text) and text.replace("\n", "").isprintable()
    assert not any("\nstatus 200" in text for text in shown[:-1])


def run(*arguments):
    program = program_path()
    return subprocess.run([program, *arguments], env={}, capture_output=True, text=True)


def test_version_1_is_read_whole():
    exchange = json.loads(run("inspect", "--folder", VERSION_1, "--json").stdout)
    assert (exchange["route"], exchange["status"], exchange["decision"]["target"]) == ("small", 400, "small")
    assert [(it["model"], it["status"]) for it in exchange["attempts"]] == [("small", 503), ("big", 400)]
    messages = [it[side] for it in (exchange, *exchange["attempts"]) for side in ("request", "reply")]
    bodies = [json.loads(message["body"]["text"]) for message in messages]
    assert [body.get("model") or body["error"]["message"] for body in bodies] == [
        *("small", "Bad schema."),
        *("small", "Busy."),
        *("big", "Bad schema."),
    ]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text.replace(b"capture 1", b"capture 2", 1), "upgrade"),
        (lambda text: text[:-10], "its end is missing"),
        (lambda text: text[:200], "damaged"),
        (lambda text: b"", "not a capture"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, damage, words):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    [whole] = tmp_path.iterdir()
    (damaged := tmp_path / "9000000000000000-1.capture").write_bytes(damage(whole.read_bytes()))
    done = run("inspect", "--folder", tmp_path)
    assert done.returncode == 1 and words in done.stderr and damaged.name in done.stderr
    assert "Bad schema." in run("inspect", "--folder", tmp_path, "--list").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("7", "has no exchange 7"),
        ("last", "an id is a number"),
        ("--attempt 3", "has 2 attempts"),
        ("--attempt 1 --part reply", "goes with"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, words):
    done = run("inspect", "--folder", VERSION_1, *arguments.split())
    assert done.returncode != 0 and words in done.stderr


@pytest.mark.parametrize("page", ["agents.md", "observability.md"])
def test_the_manuals_commands_run(start_metered, page):
    metered = start_metered(FAILED)
    metered.upstream.play(refusal())
    metered.gateway.post(MESSAGES, ask(MESSAGES, RESPONSES))
    latest(metered)
    blocks = re.findall(r"^```\w+\n(switchyard inspect.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)
    assert blocks
    home = metered.gateway.folder
    shutil.copy(metered.gateway.config_path, home / "switchyard.toml")
    environment = {"HOME": str(home), "PATH": f"{Path(metered.program).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", "".join(blocks)], cwd=home, env=environment, check=True)


@pytest.mark.parametrize("header", [{"x-team": "it's ML"}, {"x-openai-subagent": "collab_spawn"}])
def test_the_suggested_explain_has_the_headers_that_decided(laptop, header):
    (laptop.home / "routes.toml").write_text(f"""
        schema_version = 1
        llm_clients.p = {{ format = "openai_chat", base_url = "{laptop.provider().url}/v1" }}
        targets.usual = {{ id = "usual", llm_client = "p" }}
        targets.special = {{ id = "special", llm_client = "p" }}
        [routes.auto]
        id = "auto"
        type = "passthrough"
        target = "usual"
        when = [{{ header = "X-Team: it's ML", target = "special" }}, {{ subagent = true, target = "special" }}]
    """)
    gateway = laptop.serve("routes.toml", "--capture", "all")
    assert gateway.ask(header | {"x-other": "1"}).status_code == 200
    gateway.end()
    said = laptop.run("inspect", "--out", "request.json").stderr
    _, *words = shlex.split(said.splitlines()[-1], comments=True)
    assert "x-other" not in said and "special (special)" in laptop.run(*words, "--config", "routes.toml").stdout

"""`switchyard models`, and the user's copy of the list."""

import gzip
import json
import os
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pytest import approx

from harness import CHAT, eventually
from metered import used

ENTRY = {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 7e-6, "output_cost_per_token": 9e-6}
LIST = json.dumps({"gpt-example": ENTRY | {"max_input_tokens": 123_456}, "gpt-4o": ENTRY}).encode()


class User:
    def __init__(self, home):
        self.home, self.copy = home, home / "switchyard/models.txt"

    def run(self, *arguments):
        command = [shlex.split(os.environ["GATEWAY"])[-2], *map(str, arguments)]
        return subprocess.run(command, env={"XDG_DATA_HOME": str(self.home)}, capture_output=True, text=True)

    def models(self, *arguments):
        done = self.run("models", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["models"] if "--json" in arguments else done.stdout

    def update(self, content):
        (self.home / "list.json").write_bytes(content)
        return self.run("models", "update", self.home / "list.json")


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture
def site():
    """The address of a server whose paths each answer in one way."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.split("?")[0]
            self.send_response({"/missing": 404, "/moved": 302, "/loop": 302}.get(path, 200))
            self.send_header("location", {"/moved": "/list.json"}.get(path, path))
            if path == "/short":
                self.send_header("content-length", str(len(LIST) + 1))
            self.end_headers()
            try:
                self.wfile.write(LIST)
                while path == "/endless":
                    self.wfile.write(b" " * (1 << 20))
            except OSError:
                return
            if path == "/stalled":
                over.wait()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        over.set()
        server.shutdown()


def line(text, start):
    return next(line for line in text.splitlines() if line.strip().startswith(start))


def test_each_fact_says_where_it_is_from(user):
    assert "1 new, 1 changed" in user.update(b"\xef\xbb\xbf" + LIST + b"\r\n").stdout
    text = user.models("openai/GPT-4o")
    assert line(text, "Input").split() == ["Input", "$7.00", "your", "copy"]
    assert line(text, "Context window").endswith("public list")
    assert line(text, "Reasoning").split() == ["Reasoning", "no", "our", "correction"]
    assert line(text, "Audio").split() == ["Audio", "unknown"]
    (model,) = user.models("gpt-example", "--json")[:1]
    assert (model["facts"]["context_window"], model["origins"]["context_window"]) == (123_456, "user_copy")


def test_a_name_may_be_whole_or_a_part_or_a_provider(user):
    def names(*name):
        return [model["name"] for model in user.models(*name, "--json")]

    assert names("claude-haiku-4.5")[0] == "anthropic/claude-haiku-4-5"
    assert "groq/openai/gpt-oss-120b" in names("gpt-oss-120b") and "groq/openai/gpt-oss-120b" in names(
        "openai/gpt-oss-120b"
    )
    assert len(names("haiku")) > 1 and all("haiku" in name for name in names("haiku"))
    assert {name.split("/")[0] for name in names("deepseek")} == {"deepseek"}
    assert set(names("deepseek")) < set(names())
    assert not list(user.home.iterdir())


@pytest.mark.parametrize(
    ("name", "words"),
    [("claude-hiaku-4-5", "anthropic/claude-haiku-4-5"), ("zzzz", "models update"), ("ollama/qwen3", "check --online")],
)
def test_an_unknown_name_says_what_to_try(user, name, words):
    done = user.run("models", name)
    assert done.returncode == 1 and words in done.stderr


@pytest.mark.parametrize("path", ["/list.json", "/moved"])
def test_a_list_is_downloaded_and_its_address_keeps_no_secret(user, site, path):
    said = user.models("update", f"{site}{path}?token=hush") + user.models("gpt-example")
    assert site + path in said and "hush" not in said + user.copy.read_text()


def test_another_machines_copy_can_be_taken_over(user):
    user.update(LIST)
    copy = user.copy.read_bytes()
    user.copy.unlink()
    assert user.update(copy).returncode == 0 and user.copy.read_bytes() == copy


def test_a_bad_list_leaves_the_old_copy(user, site):
    user.update(LIST)
    before = user.copy.read_bytes()
    files = [
        (b"", "empty"),
        (b"{}", "no facts"),
        (b'{"error": {"message": "slow down"}}', "no facts"),
        (b"[1]", "not a JSON object"),
        (LIST[:-9], "cut off"),
        (b"\n<!DOCTYPE html>", "web page"),
        (LIST.decode().encode("utf-16"), "UTF-8"),
        (before[: before.rindex(b"\n", 0, -1) + 1], "should have 2"),
    ]
    sources = [
        ([f"{site}/missing?token=hush"], "404"),
        ([f"{site}/short"], "cannot use"),
        ([f"{site}/loop"], "redirects"),
        ([f"{site}/endless"], "64 MiB"),
        ([f"{site}/stalled", "--timeout", "300ms"], "cannot use"),
        ([site.replace("//", "//ann:hush@")], "password"),
        *(([site.replace("//", f"//ann:hush{mark}1@")], "password") for mark in "/?#"),
        ([site.replace("http", "ftp")], "https://"),
        ([user.home / "absent.json"], "absent.json"),
    ]
    outcomes = [(user.update(content), words) for content, words in files]
    outcomes += [(user.run("models", "update", *source), words) for source, words in sources]
    for done, words in outcomes:
        assert done.returncode == 1 and words in done.stderr and "hush" not in done.stderr, done.stderr
    assert user.copy.read_bytes() == before and list(user.copy.parent.iterdir()) == [user.copy]


PROXIED = f"""
new = {{ id = "new", type = "passthrough", target = "new" }}
[targets.new]
id = "gpt-example"
llm_client = "{CHAT}"
profile = "openai"
"""


def test_the_gateway_prices_a_model_from_the_copy(user, start_metered):
    user.update(LIST)
    metered = start_metered(PROXIED, env={"XDG_DATA_HOME": str(user.home)})
    metered.ask("new", used(1000))
    assert eventually(lambda: metered.gateway.http.get("/v1/stats").json()["total_cost_usd"]) == approx(0.0079)


def test_a_damaged_copy_is_named_and_stops_nothing(user, start_metered):
    user.update(LIST)
    user.copy.write_bytes(user.copy.read_bytes()[:-20])
    metered = start_metered(env={"XDG_DATA_HOME": str(user.home)})
    assert metered.ask("big", used(1000)).status_code == 200
    eventually(lambda: str(user.copy) in metered.gateway.log)
    run = user.home / "run.jsonl"
    run.write_text(json.dumps({"messages": [{"role": "assistant", "content": "Hi"}]}))
    local = ["--model", "ollama/qwen3"]
    for arguments in (["models", "gpt-4o"], ["check", *local], ["whatif", run, *local]):
        done = user.run(*arguments)
        assert done.returncode == 0 and done.stderr.count("switchyard models update") == 1, done.stderr
    assert user.update(LIST).returncode == 0 and not user.run("models", "gpt-example").stderr


def test_an_update_says_what_a_shorter_or_older_list_leaves_out(user):
    user.update(LIST)
    said = user.update(json.dumps({"gpt-other": ENTRY}).encode()).stdout
    assert "1 new, 1 changed" in said and "no longer has 1 model that" in said and "older" not in said
    older = b'switchyard-models 1\n{"source":"a","date":"2020-01-01","models":1}\nopenai/gpt-other {"tools":true}\n'
    said = user.update(older).stdout
    assert "list of 2020-01-01 is older than the built-in one" in said and "no longer" not in said


def test_a_gzipped_file_is_read(user):
    assert "Saved 2 models" in user.update(gzip.compress(LIST)).stdout


def test_a_name_is_found_as_people_type_it(user):
    for typed, plain in [
        ("Z.ai", "zai"),
        ("x.ai/grok-4.20", "xai/grok-4.20"),
        ("Claude Haiku 4.5", "claude-haiku-4.5"),
    ]:
        assert [it["entry"] for it in user.models(typed, "--json")] == [
            it["entry"] for it in user.models(plain, "--json")
        ]
    assert "only hosted models" in user.run("models", "llama.cpp/qwen3").stderr


def test_an_update_names_a_price_that_it_cannot_read(user):
    done = user.update(json.dumps({"gpt-a": ENTRY, "gpt-b": ENTRY | {"input_cost_per_token": "0,000003"}}).encode())
    assert "Saved 1 model" in done.stdout and 'the entry "gpt-b" has "0,000003"' in done.stderr

"""A new user who follows the guides sees the output and the messages that they show."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from harness import CHAT, MESSAGES, PATHS, RESPONSES, Script, Turn, answer, ask, eventually
from laptop import FORMAT_AT
from pages import ROOT, blocks

API_KEYS = {"ANTHROPIC_API_KEY": "sk-of-anthropic", "OPENAI_API_KEY": "sk-of-openai"}
PAIR = ["--capable=anthropic/claude-opus-5-5", "--efficient=openai/gpt-5.4-mini"]
LONG_TURN = Turn(text="Done.", input_tokens=200_000, cached_tokens=150_000, output_tokens=4000)
LISTED_ADDRESS = "http://127.0.0.1:4000"
KEYED_CONFIG = """
schema_version = 1
routes.main = { id = "main", type = "noop" }
keys.ann.key_env = "ANN"
"""


def shown_after(page, command):
    """The output that the page shows for the first block with this command."""
    rest = (ROOT / "docs" / page).read_text().split(f"\n{command}", 1)[1]
    return re.search(r"```text\n(.*?)```", rest, re.DOTALL)[1]


def long_turn(seen):
    if seen.path not in FORMAT_AT:  # a question about the models
        return Script.json({}, 404)
    return answer(FORMAT_AT[seen.path], LONG_TURN, stream=False)


def shell(laptop, script, **variables):
    path = f"{Path(laptop.program).parent}:{laptop.env['PATH']}"
    environment = laptop.env | API_KEYS | {"PATH": path} | variables
    return subprocess.check_output(["sh", "-ec", script], cwd=laptop.home, env=environment, text=True, timeout=120)


def address(gateway):
    return str(gateway.http.base_url).rstrip("/")


def scripted(provider):
    """Flags that put both models at a scripted provider, where they have no listed price."""
    url = provider.url
    prices = ["--price=capable=4/20/0.2", "--price=efficient=0.75/4.5/0.075"]
    return [f"--base-url=capable={url}", f"--base-url=efficient={url}", *prices]


def test_getting_started(laptop):
    _install, demo, launch, usage, init, serve, curl = blocks("getting-started.md", "sh")
    shown, flags = iter(blocks("getting-started.md", "text")), scripted(laptop.provider(long_turn))
    assert next(shown) in shell(laptop, demo)

    agent = laptop.launch(*shlex.split(launch)[3:], *flags, **API_KEYS)
    assert agent.ask().status_code == 200
    assert next(shown) in agent.end()
    assert next(shown) in shell(laptop, usage)
    assert next(shown) in shell(laptop, init.replace("\n", f" {shlex.join(flags)}\n", 1))

    gateway = laptop.serve(*shlex.split(serve)[2:], **API_KEYS)
    url = address(gateway)
    first_line, *rest = next(shown).splitlines(keepends=True)
    assert LISTED_ADDRESS in first_line  # `serve` has read that line to find the port
    assert [gateway.process.stdout.readline().replace(url, LISTED_ADDRESS) for _ in rest] == rest
    assert set(next(shown).splitlines()) <= set(shell(laptop, curl.replace(LISTED_ADDRESS, url)).splitlines())


def test_a_first_config(laptop):
    assert shown_after("configuration.md", "switchyard init") in shell(laptop, blocks("configuration.md", "sh")[0])


def test_the_report_of_costs(laptop):
    agent = laptop.launch(*PAIR, *scripted(laptop.provider(long_turn)), **API_KEYS)
    for session, model in [("a", "auto"), ("b", "auto"), ("c", "capable")]:
        assert agent.ask({"x-switchyard-session-id": session}, model=model).status_code == 200
    agent.end()
    assert shown_after("costs.md", "switchyard usage") in shell(laptop, blocks("costs.md", "sh")[0])


def test_every_config_of_costs_loads(laptop):
    for config in blocks("costs.md", "toml"):
        (laptop.home / "costs.toml").write_text(config)
        assert laptop.run("check", "costs.toml").stdout == "server OK: main\n"


def test_a_failure_is_inspected_and_a_success_is_counted(laptop):
    provider = laptop.provider(long_turn)
    agent = laptop.launch(*PAIR, *scripted(provider), **API_KEYS)
    assert agent.ask().status_code == 200
    [curl] = [script for script in blocks("observability.md", "sh") if script.startswith("curl")]
    curl = curl.strip().replace(LISTED_ADDRESS, address(agent)) + " || true"
    eventually(lambda: shown_after("observability.md", "curl") in shell(laptop, curl))
    provider.play(Script.json({"error": {"message": "tools.3: unknown field `strict`"}}, 400))
    assert agent.ask().status_code == 400
    agent.end()
    shown = shown_after("observability.md", "switchyard inspect").splitlines()
    eventually(lambda: set(shown) <= set(laptop.run("inspect").stdout.splitlines()))


def test_the_settings_for_agents_and_editors_reach_the_gateway(laptop):
    gateway = laptop.serve(*PAIR, *scripted(laptop.provider(long_turn)), **API_KEYS)
    [exports] = [script for script in blocks("agents.md", "sh") if script.startswith("export")]
    claude = dict(re.findall(r"export (\w+)=(.*)", exports))
    codex = tomllib.loads(blocks("agents.md", "toml")[1])
    vs_code, zed, opencode = map(json.loads, blocks("agents.md", "json"))
    zed = zed["language_models"]["openai_compatible"]["switchyard"]
    provider, model = opencode["model"].split("/")
    [continue_] = yaml.safe_load(blocks("agents.md", "yaml")[0])["models"]
    routes = [route["id"] for route in gateway.http.get("/v1/models").json()["data"]]
    for url, fmt, name in [
        (claude["ANTHROPIC_BASE_URL"] + "/v1/messages", MESSAGES, claude["ANTHROPIC_DEFAULT_HAIKU_MODEL"]),
        (codex["model_providers"][codex["model_provider"]]["base_url"] + "/responses", RESPONSES, codex["model"]),
        (opencode["provider"][provider]["options"]["baseURL"] + "/chat/completions", CHAT, model),
        (vs_code["url"], CHAT, vs_code["id"]),
        (zed["api_url"] + "/chat/completions", CHAT, zed["available_models"][0]["name"]),
        (continue_["apiBase"] + "/chat/completions", CHAT, continue_["model"]),
    ]:
        assert name in routes and url.startswith(LISTED_ADDRESS)
        reply = gateway.http.post(url.removeprefix(LISTED_ADDRESS), json=ask(fmt, fmt, model=name))
        assert reply.status_code == 200, url


@pytest.mark.parametrize("page", ["../README.md", "checks.md", "gemini.md"])
def test_agents_are_launched_as_shown(laptop, page):
    for program in ("claude", "codex", "gemini", "cargo"):
        (laptop.home / program).write_text("#!/bin/sh\n")
        (laptop.home / program).chmod(0o755)
    url = laptop.provider(long_turn).url
    commands = re.findall(r"^switchyard (launch .*)", "".join(blocks(page, "sh")), re.MULTILINE)
    assert commands
    for command in commands:
        addresses = [f"--base-url={role}={url}" for role in re.findall(r"--(model|capable|efficient) ", command)]
        done = laptop.run(*shlex.split(command, comments=True), *addresses, GEMINI_API_KEY="sk-of-google", **API_KEYS)
        assert done.returncode == 0, done.stderr


def test_a_team_goes_from_one_machine_to_postgres(laptop, database):
    first, team, _warning, ledger, *_ = blocks("teams.md", "toml")
    _serve, make_key, move, new_key, *_ = blocks("teams.md", "sh")
    first = first.replace("https://api.anthropic.com", laptop.provider(long_turn).url)
    first = first.replace('llm_client = "anthropic"', 'llm_client = "anthropic", price = { input = 1, output = 1 }')
    config, admin = laptop.home / "switchyard.toml", {"OPERATIONS_KEY": "sk-of-the-admin"}
    config.write_text(first + team)
    gateway = laptop.serve("--config", config.name, **admin, **API_KEYS)

    def at_the_gateway(script, **variables):
        script = re.sub("(?m)^switchyard keys .*", rf"\g<0> --url {LISTED_ADDRESS}", script)
        return shell(laptop, script.replace(LISTED_ADDRESS, address(gateway)), **variables)

    ann = re.search(r"sk-sy-\S+", at_the_gateway(make_key, **admin))[0]
    assert gateway.ask({"x-api-key": ann}, model="main").status_code == 200
    assert '"budget_usd":200' in at_the_gateway(blocks("keys.md", "sh")[1], SWITCHYARD_API_KEY=ann)
    gateway.end()

    config.write_text(first + team + re.sub('postgres://[^"]*', database, ledger))
    shell(laptop, move + new_key)
    gateway = laptop.serve("--config", config.name, **admin, **API_KEYS)
    eventually(lambda: gateway.ask({"x-api-key": ann}, model="main").status_code == 200)
    gateway.end()

    (laptop.home / "routes.toml").write_text(first + blocks("ledger.md", "toml")[0])
    for replica in ("replica-0.sqlite", "replica-1.sqlite"):
        shutil.copy(laptop.home / ".local/share/switchyard/ledger.sqlite", laptop.home / replica)
    report, take_in, *_ = blocks("ledger.md", "sh")
    assert re.search(r"(?m)^search +[1-9]", shell(laptop, take_in + report, LEDGER_URL=database))


@pytest.mark.parametrize("page", ["observability.md", "redis.md"])
def test_a_table_that_stands_alone_loads(laptop, page):
    (laptop.home / "a.toml").write_text(KEYED_CONFIG + blocks(page, "toml")[0])
    assert laptop.run("check", "a.toml", ANN="sk-the-key-of-ann").stdout == "server OK: main\n"


def messages_of_commands(laptop):
    (laptop.home / "keyed.toml").write_text(KEYED_CONFIG)
    for command in [
        "usage",
        "inspect",
        "check",
        "check --model gpt-5.4",
        "check --model openai/gpt-5.4",
        "check keyed.toml",
        "serve --dry-run --model vllm/small --budget 20/day",
    ]:
        yield laptop.run(*command.split()).stderr
    yield laptop.run("launch", "codex", "--model", "openai/gpt-5.4", PATH=str(laptop.home), **API_KEYS).stderr


def messages_of_a_gateway_with_keys(laptop):
    gateway = laptop.serve("keyed.toml", ANN="sk-the-key-of-ann")
    ann = {"x-api-key": "sk-the-key-of-ann"}
    for headers in [{}, {"x-api-key": "wrong"}, ann, ann | {"origin": "http://a.example"}, ann | {"host": "a.example"}]:
        yield gateway.ask(headers).text
    yield gateway.http.get("/metrics", headers=ann).text
    yield gateway.http.post(PATHS[CHAT], content="{}", headers=ann).text
    yield gateway.http.post(f"/v1{PATHS[MESSAGES]}", json={}, headers=ann).text


def messages_about_a_provider(laptop):
    provider = laptop.provider(long_turn)
    agent = laptop.launch("--model=ollama/small", f"--base-url={provider.url}", "--context-window=4096")
    overflow = "This model's maximum context length is 4096 tokens. However, your messages resulted in 9000 tokens."
    for status, words in [(401, "Incorrect API key"), (400, overflow), (422, "No such field"), (301, "Moved")]:
        provider.play(Script.json({"error": {"message": words}}, status))
        yield agent.ask().text
    yield agent.end()
    bedrock = ["--model=bedrock/us.anthropic.claude-sonnet-4-6", f"--base-url={provider.url}"]
    yield laptop.run("check", "--online", *bedrock, AWS_REGION="us-east-1").stdout
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        yield laptop.run("check", "--online", "--model=vllm/small", f"--base-url={url}").stdout


def test_each_message_of_troubleshooting_is_the_products(laptop):
    causes = messages_of_commands, messages_of_a_gateway_with_keys, messages_about_a_provider
    printed = "\n".join(message for cause in causes for message in cause(laptop))
    # A message that takes an outage or a wait to cause is looked up in the source, where `...` is a placeholder.
    source = "".join(path.read_text() for path in ROOT.glob("crates/*/src/**/*.rs"))
    source = re.sub(r"\\\n\s*", "", source)
    messages = "".join(blocks("troubleshooting.md", "text")).splitlines()
    patterns = {message: ".*".join(map(re.escape, message.strip(".").split("..."))) for message in messages}
    assert messages
    assert [
        it for it, pattern in patterns.items() if not (re.search(pattern, printed) or re.search(pattern, source))
    ] == []

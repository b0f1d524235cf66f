"""A new user who follows the guides sees the output and the messages that they show."""

import json
import re
import shlex
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from harness import CHAT, MESSAGES, PATHS, RESPONSES, Script, Turn, answer, ask
from laptop import AGENT, FORMAT_AT
from pages import ROOT, blocks, text_of
from reader import API_KEYS, LISTED_ADDRESS, LONG_TURN, answering, assert_shown

PAIR = ["--capable=anthropic/claude-opus-5-5", "--efficient=openai/gpt-5.4-mini"]
KEYED_CONFIG = """
schema_version = 1
routes.main = { id = "main", type = "noop" }
keys.ann.key_env = "ANN"
"""


def shown_after(page, command):
    """The output that the page shows for the first block with this command."""
    rest = text_of(page).split(f"\n{command}", 1)[1]
    return re.search(r"```text\n(.*?)```", rest, re.DOTALL)[1]


long_turn = answering(LONG_TURN)


def shell(laptop, script, **variables):
    path = f"{Path(laptop.program).parent}:{laptop.env['PATH']}"
    environment = laptop.env | API_KEYS | {"PATH": path} | variables
    return subprocess.check_output(["sh", "-ec", script], cwd=laptop.home, env=environment, text=True, timeout=120)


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
    url = gateway.url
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


def test_the_picker_and_the_status_line(laptop):
    # In Claude Code's place, this saves its arguments.
    (laptop.home / "claude").write_text(AGENT.replace("\n", '\nprintf "%s\\n" "$@" > arguments\n', 1))
    picker, status_line, _check = blocks("agents.md", "text")
    agent = laptop.launch(*PAIR, *scripted(laptop.provider(long_turn)), **API_KEYS)
    arguments = (laptop.home / "arguments").read_text().splitlines()
    rows = json.loads(arguments[arguments.index("--settings") + 1])["modelPicker"]["options"]
    assert re.findall(r"\d\. (\S+)[ ✔]+(.*)", picker) == [(row["label"], row["description"]) for row in rows]
    assert agent.ask({"x-claude-code-session-id": "s"}).status_code == 200
    agent.end()
    assert laptop.run("status").stdout == status_line


def test_a_local_model_is_tried(laptop):
    def ollama(seen):
        if seen.path == "/api/show":
            sizes = {"general.architecture": "qwen3", "qwen3.context_length": 262_144}
            return Script.json({"capabilities": ["tools"], "parameters": "num_ctx 65536", "model_info": sizes})
        if seen.path not in FORMAT_AT:
            return Script.json({}, 404)
        call = ("call_1", seen.body["tools"][0]["function"]["name"], {})
        is_answered = seen.body["messages"][-1]["role"] == "tool"
        return answer(CHAT, Turn(text="Done.", calls=[] if is_answered else [call]), stream=True)

    url = laptop.provider(ollama).url
    [command] = [script for script in blocks("agents.md", "sh") if script.startswith("switchyard check --online")]
    printed = shell(laptop, f"{command.strip()} --base-url {url}")
    assert_shown(blocks("agents.md", "text")[2].replace("http://127.0.0.1:11434", url), printed)


def test_the_pricing_file(laptop):
    (laptop.home / "prices.json").write_text(blocks("costs.md", "text")[1])
    address = f"--base-url={laptop.provider().url}"
    gateway = laptop.serve("--model=vllm/large-model", address, "--pricing-file=prices.json")
    assert gateway.ask().status_code == 200
    gateway.end()
    assert laptop.spent()["cost_usd"] == pytest.approx(100 * (3 + 15) / 1e6)


def test_the_table_for_captures_loads(laptop):
    (laptop.home / "a.toml").write_text(KEYED_CONFIG + blocks("observability.md", "toml")[0])
    assert laptop.run("check", "a.toml", ANN="sk-the-key-of-ann").stdout == "server OK: main\n"


def messages_of_commands(laptop):
    (laptop.home / "keyed.toml").write_text(KEYED_CONFIG)
    (laptop.home / "misplaced.toml").write_text(KEYED_CONFIG + '[server]\ndefault_route = "main"')
    (laptop.home / "misspelt.toml").write_text(KEYED_CONFIG.replace('"noop"', '"passthrough", target = "smal"'))
    for command in [
        "usage",
        "inspect",
        "check",
        "check --model gpt-5.4",
        "check --model openai/gpt-5.4",
        "check keyed.toml",
        "check misplaced.toml",
        "check misspelt.toml",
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

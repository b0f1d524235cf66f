"""Each test follows one page from its first command to its last, and does between them what the page says in words."""

import json
import re
import shutil

import pytest

from harness import CHAT, MESSAGES, PATHS, RESPONSES, Script, Turn, answer, eventually, read
from pages import ROOT, blocks, text_of
from reader import Reader, assert_shown
from test_routing.conversations import CRASH, EDIT, FAIL, PASS, READ, TASK, conversation

SHORT_TURN = Turn(text="Done.", input_tokens=80_000, cached_tokens=0, output_tokens=1000)
OWN_LEDGER = ".local/share/switchyard/ledger.sqlite"
ONE_ROUTE = """
schema_version = 1
llm_clients.local = { format = "openai_chat", base_url = "http://127.0.0.1:8080/v1" }
targets.small = { id = "small-model", llm_client = "local" }
routes.auto = { id = "auto", type = "passthrough", target = "small" }
"""


def team_config(tables=1):
    """The first tables of the teams' guide. With a profile, the listed prices hold at a scripted provider too."""
    config = "".join(blocks("teams.md", "toml")[:tables])
    return config.replace("api_key_env", 'profile = "anthropic"\napi_key_env')


def new_key(reader):
    return re.search(r"sk-sy-\S+", reader.printed)[0]


def work(reader, key, model="main"):
    """One request, which is in the ledger when this returns."""
    assert reader.gateway.ask({"x-api-key": key}, model=model).status_code == 200
    eventually(lambda: reader.laptop.spent()["calls"])


def test_the_readme(laptop):
    reader = Reader(laptop, ROOT / "README.md")
    # These build and test the program, which has happened by now.
    reader.replacements["cargo run --"] = "switchyard"
    reader.follow("demo --once")
    reader.skip("scripts/test")
    reader.skip("cargo install")
    reader.follow("keys new")
    ann = new_key(reader)
    reader.follow()
    assert reader.gateway.ask({"x-api-key": ann}).status_code == 200
    assert reader.gateway.ask().status_code == 401
    assert reader.gateway.http.get("/ui", follow_redirects=True).status_code == 200


def test_the_dashboard(laptop):
    reader = Reader(laptop, "dashboard.md")
    reader.write("switchyard.toml", ONE_ROUTE)
    reader.run("switchyard serve --config switchyard.toml")
    work(reader, "unused", "auto")
    for command in ("switchyard ui", "switchyard demo"):
        reader.follow(command)
        assert "<title>Switchyard" in reader.gateway.http.get("/ui", follow_redirects=True).text
    reader.follow()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_team_goes_from_one_machine_to_postgres(laptop, database):
    reader = Reader(laptop, "teams.md", SHORT_TURN)
    _first, team, _warning, ledger, *_ = blocks("teams.md", "toml")
    reader.write("switchyard.toml", team_config())
    reader.follow("switchyard serve")
    reader.append("switchyard.toml", team)
    admin = {"x-api-key": reader.variables["OPERATIONS_KEY"]}
    eventually(lambda: reader.gateway.http.get("/v1/keys", headers=admin).json().get("teams"))
    reader.follow("keys create")
    work(reader, ann := new_key(reader))
    reader.follow("keys list")

    reader.gateway.end()
    reader.append("switchyard.toml", re.sub('postgres://[^"]*', database, ledger))
    reader.follow()
    backend = new_key(reader)
    reader.run("switchyard serve --config switchyard.toml")
    for key in (ann, backend):
        eventually(lambda key=key: reader.gateway.ask({"x-api-key": key}, model="main").status_code == 200)


def test_the_warning_of_a_budget_has_the_members_shown(laptop):
    reader, hook = Reader(laptop, "teams.md"), laptop.provider(lambda _: Script.json({}))
    config = team_config(3).replace("https://chat.example.com", hook.url).replace("at = 0.8", "at = 0.000001")
    reader.write("switchyard.toml", config + '[keys.ann]\nkey_env = "ANN"\nteam = "search"')
    reader.variables |= {"OPERATIONS_KEY": "sk-of-the-admin", "ANN": "sk-of-ann"}
    reader.run("switchyard serve --config switchyard.toml")
    work(reader, "sk-of-ann")
    sent, shown = eventually(lambda: hook.seen)[0].body, json.loads(blocks("teams.md", "json")[0])
    assert sent.keys() == shown.keys()
    assert_shown(re.sub(r"\$4000\.12", "...", shown["text"]), sent["text"])


def test_keys(laptop):
    reader = Reader(laptop, "keys.md", SHORT_TURN)
    reader.write("switchyard.toml", team_config(2))
    reader.variables |= dict.fromkeys(["OPERATIONS_KEY", "SWITCHYARD_API_KEY"], "sk-of-the-admin")
    reader.replacements["2030-01-31"] = "2999-01-31"
    reader.run("switchyard serve --config switchyard.toml")
    reader.follow("keys show")
    assert re.findall(r"operations +(\w+)", reader.printed) == ["revoke", "rotate", "update", "create"]

    reader.run("switchyard keys create ann --team search --budget-usd 200 --budget-period month")
    reader.variables["SWITCHYARD_API_KEY"] = ann = new_key(reader)
    work(reader, ann)
    reader.follow()
    assert '"budget_usd":200' in reader.printed


def test_the_ledger(laptop, database):
    reader = Reader(laptop, "ledger.md")
    reader.write("switchyard.toml", ONE_ROUTE)
    reader.run("switchyard serve --config switchyard.toml")
    work(reader, "unused", "auto")
    reader.gateway.end()
    for replica in ("replica-0.sqlite", "replica-1.sqlite"):
        shutil.copy(laptop.home / OWN_LEDGER, laptop.home / replica)
    reader.append("switchyard.toml", blocks("ledger.md", "toml")[0])
    reader.variables["LEDGER_URL"] = database
    reader.run("switchyard serve --config switchyard.toml")
    eventually(lambda: laptop.run("usage", database).returncode == 0)
    reader.follow()
    assert json.loads(reader.run("switchyard usage --config switchyard.toml --json"))["total"]["calls"] == 1


def test_redis(laptop, team):
    reader = Reader(laptop, "redis.md")
    store = blocks("redis.md", "toml")[0].replace("cache.internal:6379", f"127.0.0.1:{team.redis().port}")
    reader.write("switchyard.toml", f"{ONE_ROUTE}{store}timeout_ms = 60000")
    reader.run("switchyard serve --config switchyard.toml")
    eventually(lambda: reader.gateway.http.get("/ready").json()["store"] == "up")
    reader.follow()


def test_gemini(laptop):
    reader = Reader(laptop, "gemini.md")
    reader.follow("launch gemini")
    reader.write("switchyard.toml", ONE_ROUTE.replace('id = "auto"', 'id = "my-route"'))
    reader.run("switchyard serve --config switchyard.toml")
    # In Gemini CLI's place, which `conformance/agents` runs for real.
    body = '{"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}'
    url = "$GOOGLE_GEMINI_BASE_URL/v1beta/models/$2:generateContent?key=$GEMINI_API_KEY"
    reader.write("gemini", f"#!/bin/sh\ncurl -s \"{url}\" -H 'content-type: application/json' -d '{body}'")
    reader.follow()
    assert json.loads(reader.printed)["candidates"][0]["content"]["parts"][0]["text"] == "Done."


def test_coming_from_litellm(laptop, team):
    reader = Reader(laptop, "litellm.md")
    reader.write("config.yaml", blocks("litellm.md", "yaml")[0])
    reader.follow("import litellm")
    export_what_is_named(reader)
    reader.variables["AZURE_API_BASE"] = f"{reader.provider.url}/v1"
    config = (laptop.home / "switchyard.toml").read_text()
    store = f'127.0.0.1:{team.redis().port}"\ntimeout_ms = 60000'
    reader.write("switchyard.toml", config.replace('redis:6379"', store))
    reader.follow()
    for name in ("gpt", "smart", "anthropic/claude-haiku-4-5"):
        assert reader.gateway.ask(fmt=CHAT, model=name).status_code == 200


def test_coming_from_claude_code_router(laptop):
    reader = Reader(laptop, "claude-code-router.md")
    reader.write(".claude-code-router/config.json", blocks("claude-code-router.md", "json")[0])
    reader.follow("import claude-code-router")
    export_what_is_named(reader)
    reader.follow()
    assert "ANTHROPIC_MODEL=default" in (laptop.home / "agent.env").read_text()


def export_what_is_named(reader):
    names = re.findall(r"[A-Z]+_[A-Z_]+", reader.printed.splitlines()[-1])
    reader.variables |= {name: f"sk-of-{name}" for name in names}


def test_models(laptop):
    Reader(laptop, "models.md").follow()


def test_labels(laptop):
    reader = Reader(laptop, "labels.md")
    reader.write("switchyard.toml", blocks("labels.md", "toml")[0])
    reader.follow()


def test_routing(laptop):
    reader = Reader(laptop, "routing.md")
    reader.write("switchyard.toml", "".join(blocks("routing.md", "toml")))
    reader.write("request.json", blocks("routing.md", "json")[0])
    reader.follow()
    assert "Turns decided: 1" in reader.printed


def test_the_reason_of_a_move_that_is_withheld(laptop):
    reader = Reader(laptop, "routing.md")
    config = blocks("routing.md", "toml")[0] + "cache_aware = true\n"
    for model, price in [("large-model", 5), ("small-model", 4)]:
        prices = f"price = {{ input = {price}, cached_input = {price / 10}, output = {price * 5} }}"
        config = config.replace(f'"{model}"', f'"{model}"\n{prices}')
    reader.write("switchyard.toml", config)
    # The capable model reads a long file, which the efficient one then has never been sent.
    steps = [TASK, CRASH, (*READ[:2], "word" * 100_000), EDIT, EDIT]
    reader.write("request.json", json.dumps(conversation(CHAT, steps)))
    reader.run("switchyard explain --config switchyard.toml --route agent --turns request.json")
    assert_shown("..." + blocks("routing.md", "text")[-1], reader.printed)


def test_whatif(laptop):
    reader = Reader(laptop, "whatif.md")
    steps = [TASK, *[READ] * 2, *[EDIT] * 4, FAIL, EDIT, FAIL, EDIT, PASS, *[EDIT] * 12]
    messages = [*conversation(CHAT, steps)["messages"], {"role": "assistant", "content": "Done."}]
    prompts = [20_000 + 2000 * turn for turn in range(len(steps))]
    usage = [
        {"prompt_tokens": size, "cached_tokens": before, "completion_tokens": 300}
        for before, size in zip([0, *prompts], prompts, strict=False)
    ]
    for folder in (".claude/projects", ".codex/sessions"):
        reader.write(f"{folder}/a.jsonl", json.dumps({"model": "claude-opus-5", "messages": messages, "usage": usage}))
    reader.write("switchyard.toml", blocks("whatif.md", "toml")[0])
    reader.follow()
    assert "claude-aware" in (laptop.home / "whatif.html").read_text()


def test_the_learned_router(laptop):
    def outcomes(numbers):
        for number in numbers:
            prompt, small = [("Add one to", 1), ("Prove the conjecture for", 0)][number % 2]
            models = {"big": {"score": 1}, "small": {"score": small}}
            yield json.dumps({"prompt": f"{prompt} {number}", "models": models})

    reader = Reader(laptop, "learned-router.md")
    reader.write("outcomes.jsonl", "\n".join(outcomes(range(1000))))
    reader.write("unseen.jsonl", "\n".join(outcomes(range(1000, 1100))))
    reader.write("prompts.jsonl", '{"id": "a", "prompt": "Add one to 77"}')
    reader.follow()


def test_collecting_outcomes(laptop):
    def respond(seen):
        text = "9.9" if "larger" in seen.raw.decode() else "144"
        text = text if seen.body["model"] == "large-model" else "No idea."
        return answer(CHAT, Turn(text=text, input_tokens=20, cached_tokens=0, output_tokens=100))

    reader = Reader(laptop, "collect.md")
    reader.provider.responder = respond
    reader.write("prompts.csv", blocks("collect.md", "csv")[0])
    reader.write("switchyard.toml", blocks("collect.md", "toml")[0])
    # The tests of `collect` run the rest of the page, which needs a judge and scored traffic.
    reader.follow("router train")
    assert "too little evidence" in reader.printed
    reader.append("switchyard.toml", reader.printed[reader.printed.index("[routes.") :])
    assert reader.run("switchyard check switchyard.toml") == "server OK: learned\n"


def test_checks(laptop):
    reader = Reader(laptop, "checks.md")
    # The tests pass when the agent starts, and fail after its change.
    failure = "echo 'test parses_empty_input ... FAILED'; exit 101"
    reader.write("cargo", f"#!/bin/sh\nif [ -e started ]; then {failure}; fi\n: > started")
    agent = reader.launch()
    done = Turn(text="I have fixed the parser.")
    going_on = Turn(text="The empty case is still wrong. I will look at it.", calls=[("call_look", *READ[:2])])
    reader.provider.play(answer(RESPONSES, done), answer(MESSAGES, going_on))
    reply = agent.http.post(PATHS[MESSAGES], json=conversation(MESSAGES, [TASK, EDIT]))
    assert read(MESSAGES, reply.content, stream=False).text.strip() == blocks("checks.md", "text")[0].strip()

    verdicts = iter([{"pass": False, "feedback": "That is not 42."}, {"pass": True}])
    check = laptop.provider(lambda _: Script.json(next(verdicts)))
    reader.write("switchyard.toml", blocks("checks.md", "toml")[0].replace("http://127.0.0.1:9000", check.url))
    reader.run("switchyard serve --config switchyard.toml")
    reader.follow()


def test_the_example_of_a_check(laptop):
    reader = Reader(laptop, "checks.md")
    check = re.search(r"`(check = .*?)`", text_of("checks.md"))[1]
    reader.write("switchyard.toml", re.sub("(?m)^check = .*", check, blocks("checks.md", "toml")[0]))
    reader.write("check.py", blocks("checks.md", "python")[0])
    reader.run("switchyard serve --config switchyard.toml")
    reader.provider.play(*(answer(CHAT, Turn(text=text)) for text in ("Forty-two", "42")))
    assert reader.gateway.ask(model="main").headers["x-switchyard-reason"].endswith("this reply passed the check")
    assert b"Answer with digits alone." in reader.provider.seen[-1].raw


def test_observability(laptop):
    reader, collector = Reader(laptop, "observability.md"), laptop.provider(lambda _: Script([b""]))
    reader.replacements["http://collector:4318"] = collector.url
    reader.variables["OTEL_BSP_SCHEDULE_DELAY"] = "10"
    reader.run("switchyard init --capable anthropic/claude-opus-5-5 --efficient openai/gpt-5.4-mini")
    reader.run("switchyard serve --config switchyard.toml --capture failed")
    reader.provider.play(Script.json({"error": {"message": "tools.3: unknown field `strict`"}}, 400))
    refusal = reader.gateway.ask({"user-agent": "claude-cli/2.1.358 (external, cli)"})
    said = f"API Error: {refusal.status_code} {refusal.json()['error']['message']}\n"
    assert said in blocks("observability.md", "text")
    eventually(lambda: laptop.run("inspect").returncode == 0)

    for has_prompts in (False, True):
        reader.gateway.end()
        collector.seen.clear()
        reader.follow("switchyard serve")
        assert reader.gateway.ask().status_code == 200
        eventually(lambda: any(b"gen_ai.request.model" in seen.raw for seen in collector.seen))
        assert any(b"gen_ai.input.messages" in seen.raw for seen in collector.seen) == has_prompts
    eventually(lambda: 'client_responses_total{outcome="ok"} 1' in reader.gateway.http.get("/metrics").text)
    reader.follow()

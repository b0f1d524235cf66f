"""`switchyard import` carries another gateway's config over, and lists all that it does not."""

import json
import os
import random
import re
import subprocess
import tomllib
import zipfile
from contextlib import closing

import pytest
import yaml

from command import program_path
from harness import CHAT, MESSAGES, Gateway, Script, Turn, answer, ask
from pages import blocks

SECRET = "sk-very-secret-0123456789"
ONE_MODEL = "model_list:\n  - model_name: a\n    litellm_params: {model: openai/a}\n"


class Imported:
    def __init__(self, folder, text, product="litellm", env=None, name="config"):
        self.folder = folder
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        done = self.run("import", product, name, env=env)
        self.status, self.text, self.notes = done.returncode, done.stdout, done.stderr
        assert SECRET not in self.text + self.notes
        assert self.status in (0, 1) and (self.status == 0) == bool(self.text), self.notes
        self.config = tomllib.loads(self.text)
        if self.text:
            (folder / "imported.toml").write_text(self.text)
            checked = self.run("check", "imported.toml", env=self.variables())
            assert checked.returncode == 0, checked.stderr

    def run(self, *words, env=None):
        environment = {"HOME": str(self.folder), **(env or {})}
        return subprocess.run(
            [program_path(), *words], cwd=self.folder, env=environment, capture_output=True, text=True
        )

    def variables(self):
        """A made-up value for each variable that the config reads."""
        values = {"base_url_env": "http://127.0.0.1:9/v1", "url_env": "redis://127.0.0.1:9"}
        named = re.findall(r'^(\w+_env) = "(.*)"', self.text, re.MULTILINE)
        return {name: values.get(key, f"made-up-key-for-{name}") for key, name in named}

    def left_out(self):
        found = re.findall(r"^config:(\d+): `(.*?)` is not carried over: .", self.notes, re.MULTILINE)
        return {path: int(line) for line, path in found}

    def route(self, id):
        return next(route for route in self.config["routes"].values() if route["id"] == id)

    def target(self, id):
        return self.config["targets"][self.route(id)["target"]]

    def client(self, id):
        return self.config["llm_clients"][self.target(id)["llm_client"]]

    def fallbacks(self, id):
        return [self.config["targets"][name]["id"] for name in self.route(id).get("fallbacks", [])]


@pytest.fixture
def imported(tmp_path):
    return lambda *arguments, **options: Imported(tmp_path, *arguments, **options)


def models(*entries, **sections):
    """A LiteLLM config. An entry is a name, its `litellm_params`, and perhaps its `model_info`."""
    listed = [dict(zip(["model_name", "litellm_params", "model_info"], it, strict=False)) for it in entries]
    return yaml.safe_dump({"model_list": listed, **sections}, sort_keys=False)


@pytest.mark.parametrize(("page", "language"), [("litellm", "yaml"), ("claude-code-router", "json")])
def test_the_manuals_example(imported, page, language):
    def block(language):
        return blocks(f"{page}.md", language)[0]

    result = imported(block(language), page, name=f"config.{language}")
    assert (result.text, result.notes) == (block("toml"), block("text"))


def test_an_imported_config_serves_the_same_names(imported, team):
    url = f"{team.upstream.url}/v1"
    result = imported(
        models(
            ("smart", {"model": "openai/big", "api_base": "os.environ/BASE", "api_key": SECRET, "num_retries": 0}),
            ("cheap", {"model": "openai/small", "api_base": url, "api_key": "os.environ/UPSTREAM_KEY", "rpm": 99}),
            ("local/*", {"model": "hosted_vllm/*", "api_base": url}),
            router_settings={"fallbacks": [{"smart": ["cheap"]}], "model_group_alias": {"gpt-4": "smart"}},
            general_settings={"master_key": "os.environ/CLIENT_KEY"},
        )
    )
    env = {"BASE": url, "SWITCHYARD_OPENAI_API_KEY": SECRET}
    with closing(Gateway(os.environ["GATEWAY"], result.text, env=env)) as gateway:
        team.upstream.play(Script.json({"error": {"message": "down"}}, 500))
        for name in ("gpt-4", "local/qwen"):
            assert gateway.post(CHAT, ask(CHAT, CHAT, "Hi", model=name)).status_code == 200
        assert gateway.http.get("/v1/models").status_code == 401
    assert [(seen.body["model"], seen.headers.get("authorization")) for seen in team.upstream.seen] == [
        ("big", f"Bearer {SECRET}"),
        ("small", f"Bearer {Gateway.UPSTREAM_KEY}"),
        ("qwen", None),
    ]


@pytest.mark.parametrize(
    ("more", "weights"),
    [
        ([{}, {}], [None, None]),
        ([{"weight": 3, "rpm": 10}, {"rpm": 20}], [3, 0]),
        ([{"rpm": 10, "tpm": 5}, {"rpm": 20}], [10, 20]),
        ([{"tpm": 1000}, {"tpm": 3000}], [1000, 3000]),
    ],
)
def test_deployments_share_calls_as_they_did(imported, more, weights):
    result = imported(models(*(("a", {"model": "openai/a", **it}) for it in more)))
    deployments = result.target("a")["deployments"]
    assert [it.get("weight") for it in deployments] == weights
    assert [it.get("requests_per_minute") for it in deployments] == [it.get("rpm") for it in more]
    assert [it.get("tokens_per_minute") for it in deployments] == [it.get("tpm") for it in more]


def test_prices_timeouts_and_order(imported):
    costs = {"input_cost_per_token": 1.5e-7, "output_cost_per_token": 6e-7, "cache_read_input_token_cost": 7.5e-8}
    result = imported(
        models(
            ("a", {"model": "openai/a", "timeout": 1.5, "max_retries": 40}, costs | {"max_input_tokens": 9000}),
            ("b", {"model": "openai/b", "input_cost_per_token": 1e-6}),
            ("e", {"model": "openai/e", "input_cost_per_token": 2e-8}, {"mode": "embedding"}),
            ("o", {"model": "openai/o"}),
            ("o", {"model": "groq/o", "order": 1}),
            litellm_settings={"request_timeout": 600, "num_retries": 3},
            router_settings={"allowed_fails": 2, "cooldown_time": 30},
        )
    )
    assert result.target("a")["price"] == {"input": 0.15, "output": 0.6, "cached_input": 0.075}
    assert result.target("a")["context_window"] == 9000
    assert result.target("e")["price"] == {"input": 0.02, "output": 0}
    assert [(result.client(it)["timeout_ms"], result.client(it)["max_retries"]) for it in "ab"] == [
        (1500, 10),
        (600_000, 3),
    ]
    assert result.client("b")["breaker"] == {"failures": 3, "cooldown_ms": 30_000}
    assert [it["priority"] for it in result.target("o")["deployments"]] == [2, 1]
    assert list(result.left_out()) == ["model_list[1].litellm_params.input_cost_per_token"]


def test_fallbacks_reach_into_wildcards_and_spare_embeddings(imported):
    result = imported(
        models(
            ("a", {"model": "openai/a"}),
            ("b", {"model": "openai/b"}),
            ("vectors", {"model": "text-embedding-3-small"}),
            ("groq/*", {"model": "groq/*"}),
            litellm_settings={"fallbacks": [{"a": ["groq/llama", "gone"]}], "default_fallbacks": ["a"]},
        )
    )
    assert [result.fallbacks(it) for it in ("a", "b", "vectors", "groq/*")] == [["llama"], ["a"], [], ["a"]]
    assert list(result.left_out()) == ["litellm_settings.fallbacks[0].a[1]"]


@pytest.mark.parametrize(
    ("params", "id", "client"),
    [
        ({"model": "claude-x"}, "claude-x", {"format": MESSAGES, "api_key_env": "ANTHROPIC_API_KEY"}),
        ({"model": "openai/responses/m"}, "m", {"format": "openai_responses"}),
        ({"model": "org/m", "custom_llm_provider": "together_ai"}, "org/m", {"profile": "together"}),
        ({"model": "ollama/m", "api_base": "http://box:11434"}, "m", {"base_url": "http://box:11434/v1"}),
        ({"model": "hosted_vllm/m"}, "m", {"base_url_env": "HOSTED_VLLM_API_BASE"}),
        ({"model": "groq/m"}, "m", {"base_url_env": "GROQ_API_BASE"}),
        ({"model": "gemini/m"}, "m", {"format": "gemini", "api_key_env": "GEMINI_API_KEY"}),
        ({"model": "azure/d"}, "d", {"platform": "azure", "base_url_env": "AZURE_API_BASE"}),
        ({"model": "bedrock/eu.anthropic.c", "aws_region_name": "eu-west-1"}, "eu.anthropic.c", {"format": MESSAGES}),
        (
            {"model": "bedrock/converse/anthropic.c"},
            "anthropic.c",
            {"format": "bedrock_converse", "region": "sa-east-1"},
        ),
        ({"model": "vertex_ai/gemini-x", "vertex_project": "os.environ/PROJECT"}, "gemini-x", {"project": "mine"}),
    ],
)
def test_providers(imported, params, id, client):
    result = imported(
        models(("a", params)), env={"PROJECT": "mine", "AWS_REGION": "sa-east-1", "GROQ_API_BASE": "http://a"}
    )
    assert result.target("a")["id"] == id
    assert client.items() <= result.client("a").items()


@pytest.mark.parametrize(
    ("sections", "store"),
    [
        ({"router_settings": {"redis_host": "r", "redis_port": 7}}, {"url": "redis://r:7"}),
        ({"router_settings": {"redis_host": "r", "redis_password": SECRET}}, {"url_env": "SWITCHYARD_REDIS_URL"}),
        ({"router_settings": {"redis_url": f"redis://:{SECRET}@r"}}, {"url_env": "SWITCHYARD_REDIS_URL"}),
        ({"router_settings": {"redis_url": f"redis://:1?{SECRET}@r"}}, {"url_env": "SWITCHYARD_REDIS_URL"}),
        (
            {"router_settings": {"redis_url": "redis://r", "redis_password": SECRET}},
            {"url_env": "SWITCHYARD_REDIS_URL"},
        ),
        ({"router_settings": {"redis_host": f":{SECRET}@r"}}, {"url_env": "SWITCHYARD_REDIS_URL"}),
        ({"general_settings": {"coordination_redis": {"url": "os.environ/R"}}}, {"url_env": "R"}),
        (
            {"general_settings": {"coordination_redis": {"startup_nodes": [{"host": "a", "port": 1}, {"host": "b"}]}}},
            {"url": "redis+cluster://a:1,b:6379"},
        ),
        (
            {"litellm_settings": {"cache_params": {"sentinel_nodes": [["a", 1]], "service_name": "main"}}},
            {"url": "redis+sentinel://a:1/main"},
        ),
        ({"litellm_settings": {"cache_params": {"host": "r", "ssl": True, "db": 2}}}, {"url": "rediss://r:6379/2"}),
    ],
)
def test_redis(imported, sections, store):
    result = imported(ONE_MODEL + yaml.safe_dump(sections))
    assert (result.config["store"], result.left_out()) == (store, {})


def test_no_secret_is_printed_wherever_it_stands(imported):
    params = {
        "model": "openai/a",
        "api_key": SECRET,
        "api_base": f"https://host/v1?key={SECRET}",
        "extra_headers": {"X-Auth-Token": SECRET, "X-Team": "ml"},
        "extra_body": {"metadata": {"api_key": SECRET}, "top_k": 5},
        "aws_secret_access_key": SECRET,
        "rpm": SECRET,
    }
    result = imported(
        models(
            ("a", params),
            ("b", {"model": "openai/b", "api_key": SECRET + "2", "api_base": f"https://me:{SECRET}@host"}),
            ("c", {"model": "groq/c", "api_key": SECRET}),
            general_settings={"master_key": SECRET + "3", "database_url": f"postgres://me:{SECRET}@db"},
            environment_variables={"OPENAI_API_KEY": SECRET},
        )
    )
    assert [result.client(it)["api_key_env"] for it in "abc"] == [
        "SWITCHYARD_OPENAI_API_KEY",
        "SWITCHYARD_OPENAI_API_KEY_2",
        "SWITCHYARD_OPENAI_API_KEY",
    ]
    assert (result.client("a")["extra_headers"], result.target("a")["extra_body"]) == ({"X-Team": "ml"}, {"top_k": 5})


def test_a_secret_is_known_by_its_form_or_from_elsewhere_in_the_file(imported):
    hidden = {
        "bearer": "Bearer hush",
        "prefixed": "sk-hush-0123456789",
        "repeated": "Token hush-of-the-next-model",
        "address": "https://me:hush@host",
        "signed": "https://host?sig=hush",
    }
    headers = {f"X-{number}": value for number, value in enumerate(hidden.values())} | {"X-Team": "Basic ml team"}
    nested = {"api_keys": ["hush-hush"], "credentials": {"user": "hush-hush"}, "api_key": 1234567890123}
    body = {"more": hidden, "stop_token_ids": [128001], **nested}
    result = imported(
        models(
            ("a", {"model": "openai/a", "extra_headers": headers, "extra_body": body}),
            ("b", {"model": "openai/b", "api_key": "hush-of-the-next-model"}),
        )
    )
    assert "hush" not in result.text + result.notes
    assert result.client("a")["extra_headers"] == {"X-Team": "Basic ml team"}
    assert result.target("a")["extra_body"] == {"stop_token_ids": [128001]}
    assert len(result.left_out()) == 9


def test_one_setting_can_have_two_remarks(imported):
    result = imported(models(("a", {"model": "vertex_ai/gemini-x"})), env={"VERTEXAI_PROJECT": "mine"})
    assert "`mine` is right" in result.notes and "`us-central1` is right" in result.notes
    provider = {"name": "g", "api_base_url": f"https://h/models?key={SECRET}", "models": ["m"]}
    file = {"Providers": [provider | {"transformer": {"use": ["gemini"]}}]}
    assert "SWITCHYARD_G_URL to it; the variable" in imported(json.dumps(file), "claude-code-router").notes


def test_a_block_that_only_holds_an_anchor_is_not_called_unknown(imported):
    result = imported("usual: &usual {model: openai/a}\nmodel_list: [{model_name: a, litellm_params: *usual}]")
    assert "`usual` is not carried over: it counts only where an alias uses it" in result.notes


def test_fallbacks_for_a_long_prompt_come_after_the_default_ones(imported):
    lists = {"context_window_fallbacks": [{"a": ["wide", "b"]}], "default_fallbacks": ["b"]}
    result = imported(models(*((it, {"model": f"openai/{it}"}) for it in ("a", "b", "wide")), router_settings=lists))
    assert result.fallbacks("a") == ["b", "wide"]


def test_a_setting_that_is_added_anywhere_is_listed_with_its_line(imported):
    clean = models(
        ("a", {"model": "openai/a"}, {"id": "one"}),
        router_settings={"model_group_alias": {"b": {"model": "a"}}, "redis_host": "r"},
        litellm_settings={"num_retries": 1},
        general_settings={"master_key": "os.environ/KEY"},
    ).splitlines()
    for at, line in enumerate(clean):
        if not line.startswith("-"):
            added = " " * (len(line) - len(line.lstrip())) + "surprise: 1"
            left_out = imported("\n".join([*clean[:at], added, *clean[at:]])).left_out()
            assert [(path.split(".")[-1], number) for path, number in left_out.items()] == [("surprise", at + 1)]


def test_any_name_stays_text(imported):
    chance = random.Random(21)
    names = {"".join(chance.choices("a.\"'\\ #=[]{}\n\x7fé😀/", k=8)) + "z" for _ in range(40)}
    names = {"a" + name for name in names if not re.search("[\n\x7f]", name)}
    stop = ['"""\n[keys.x]\x7f']
    result = imported(models(*((name, {"model": f"openai/{name}", "stop": stop}) for name in sorted(names))))
    assert {route["id"] for route in result.config["routes"].values()} == names
    assert all(result.target(name)["extra_body"] == {"stop": stop} for name in names)


@pytest.mark.parametrize("resave", [str, lambda text: "\ufeff---\r\n" + text.replace("\n", "\r\n")])
def test_anchors_merges_and_repeated_keys(imported, resave):
    text = """shared: &shared {model: openai/a, rpm: 1_000, timeout: 5}
model_list:
  - model_name: a
    litellm_params:
      <<: *shared
      timeout: 6
      timeout: "7"
"""
    result = imported(resave(text))
    [deployment] = result.target("a")["deployments"]
    assert deployment["requests_per_minute"] == 1000
    assert result.config["llm_clients"]["openai"]["timeout_ms"] == 7000
    assert list(result.left_out()) == ["shared", "model_list[0].litellm_params.timeout"]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
REFUSED = {
    "the file is empty": "# nothing\n",
    "config:1: the file has no `model_list`": "general_settings: {}",
    "config:2: this cannot be read": f"a: 1\n  api_key: {SECRET}: b",
    "more than 500,000 values": LAUGHS,
    "32 MiB of text": f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 40}]",
    "nested more than 64 deep": "[" * 100 + "]" * 100,
    "more than 64 deep": "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100)),
    "inside the value that it names": "a: &a [*a]",
    "larger than 8 MiB": "#" * (9 << 20),
    "config:1: remove the ```": f"```yaml\n{ONE_MODEL}```\n",
    "config:2: replace the non-breaking space": ONE_MODEL.replace("model_name: ", "model_name:\xa0"),
    "config:3: indent with spaces": ONE_MODEL.replace("    ", "\t"),
    "config:3: put a space": ONE_MODEL.replace("}", f", api_key:{SECRET}}}"),
    "UTF-16": ONE_MODEL.encode("utf-16"),
    "config:5: a second document": ONE_MODEL + "---\n" + ONE_MODEL,
    "the provider `sagemaker` is not known": models(("a", {"model": "sagemaker/a"})),
    "import again with VERTEXAI_PROJECT set": models(("a", {"model": "vertex_ai/gemini-x"})),
    "config:2: the config made from this would be refused: `base_url`": models(
        ("a", {"model": "openai/a", "api_base": "localhost"})
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(imported, cause):
    result = imported(REFUSED[cause])
    assert result.status == 1 and cause in result.notes, result.notes


@pytest.mark.parametrize(
    ("product", "text"),
    [
        ("litellm", f"model_list: [{{litellm_params: {{api_key: {SECRET}}}}}]"),
        ("claude-code-router", json.dumps({"APIKEY": SECRET, "Providers": []})),
    ],
)
def test_check_points_to_import(imported, product, text):
    checked = imported(text, product).run("check", "config")
    assert checked.returncode == 1 and f"switchyard import {product} config" in checked.stderr
    assert SECRET not in checked.stderr


def test_an_address_from_a_variable(imported):
    result = imported(models(("a", {"model": "openai/a", "api_base": "os.environ/BASE", "api_key": "os.environ/K"})))

    def check(**env):
        return result.run("check", "imported.toml", env={"K": "k", **env}).stderr

    assert "`BASE` is not set" in check()
    assert "`base_url_env`" in (mistake := check(BASE=f"ftp://{SECRET}")) and SECRET not in mistake
    (result.folder / "imported.toml").write_text(result.text.replace("format =", 'base_url = "http://a"\nformat ='))
    assert "not both" in check(BASE="http://b")


def test_router_rules_choose_as_they_did(imported, team):
    rules = ["default", "background", "think", "longContext", "webSearch"]
    text = f"""{{
\t// Comments, bare names and single quotes are allowed there.
\tProviders:[{{name: 'P', api_base_url: '{team.upstream.url}/v1/chat/completions', api_key: "${{UPSTREAM_KEY}}",
\t\tmodels: ["other"], /* a limit
\t\tfor all */ transformer: {{use: [["maxtoken", {{"max_tokens": 2000}}], "tooluse"]}},}},],
\t"Router": {json.dumps({rule: f"p,{rule}" for rule in rules} | {"longContextThreshold": 1000})},
\t"CUSTOM_ROUTER_PATH": "\\ud83d\\ude00.js",
}}"""
    result = imported(text, "claude-code-router")
    assert result.left_out() == {"Providers[0].transformer.use[1]": 5, "CUSTOM_ROUTER_PATH": 7}
    team.upstream.responder = lambda seen: answer(CHAT, Turn(text="Hi"))
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    search = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    with closing(Gateway(os.environ["GATEWAY"], result.text)) as gateway:

        def chosen(model="claude-opus-5", text="Hi", **fields):
            body = ask(MESSAGES, CHAT, text, model=model, max_tokens=8000, **fields)
            reply = gateway.http.post("/v1/decision", json={"input_format": MESSAGES, "request": body})
            return reply.json()["selected"]["model"]

        haiku, long = "claude-haiku-4-5", "word " * 2000
        assert [chosen(), chosen(haiku), chosen(**thinking), chosen(haiku, long), chosen(**search | thinking)] == rules
        assert gateway.post(MESSAGES, ask(MESSAGES, CHAT, long, model="P,other", max_tokens=8000)).status_code == 200
    [seen] = team.upstream.seen
    assert (seen.path, seen.body["model"], seen.body["max_tokens"]) == ("/v1/chat/completions", "other", 2000)


def test_every_example_of_litellm_imports_or_is_refused_with_its_cause(imported):
    if not (path := os.environ.get("LITELLM_WHEEL")):
        pytest.skip("set LITELLM_WHEEL to the file that `pip download --no-deps litellm` saves")
    with zipfile.ZipFile(path) as wheel:
        names = [name for name in wheel.namelist() if re.search(r"(example_config_yaml/.*|config)\.ya?ml$", name)]
        texts = {name: wheel.read(name) for name in names}
    results = {name: imported(text, env={"VERTEXAI_PROJECT": "mine"}) for name, text in texts.items()}
    for name, result in results.items():
        entries = (yaml.safe_load(texts[name]) or {}).get("model_list", [])
        ids = {route["id"] for route in result.config.get("routes", {}).values()}
        for index, entry in enumerate(entries):
            assert entry["model_name"] in ids or f"model_list[{index}]" in result.left_out(), name
            key = entry.get("litellm_params", {}).get("api_key", "")
            assert not key or key.startswith("os.environ/") or key not in result.text + result.notes, name
        assert result.status == 0 or re.search(r"config:\d+: ", result.notes), name
    passed = [name for name, result in results.items() if result.status == 0]
    print(f"{len(passed)} of {len(results)} pass `check`; refused: {sorted(results.keys() - passed)}")
    assert len(passed) > len(results) / 2

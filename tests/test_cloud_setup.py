"""The manual's page on the clouds, followed step by step, and what flags and configs make of a cloud."""

import json
import shlex
import ssl
import tomllib
from contextlib import closing

import pytest

from certificates import Certificates
from harness import MESSAGES, Turn, Upstream, read
from pages import blocks
from test_clouds.calls import says
from test_clouds.clients import SECRETS
from test_clouds.issuer import Issuer
from test_clouds.test_credentials import sts, token

OK = Turn(text="ok", input_tokens=1_000_000, cached_tokens=0, output_tokens=0)


@pytest.fixture
def logins(tmp_path):
    """The variables of someone who is logged in at each cloud."""
    issuer = Issuer(tmp_path)
    yield SECRETS | issuer.env
    issuer.close()


@pytest.mark.parametrize(
    ("recipe", "path"),
    [
        (0, "/model/us.anthropic.claude-sonnet-4-6/invoke"),
        (1, "/v1/projects/my-project/locations/global/publishers/anthropic/models/claude-sonnet-4-6:rawPredict"),
        (2, "/anthropic/v1/messages"),
    ],
)
def test_each_recipe_gets_claude_code_an_answer(laptop, logins, recipe, path):
    _login, export, launch = map(shlex.split, blocks("clouds.md", "sh")[recipe].splitlines())
    assert launch[:3] == ["switchyard", "launch", "claude"]
    provider = laptop.provider(says(OK))
    running = laptop.launch(*launch[3:], "--base-url", provider.url, **logins, **dict([export[1].split("=")]))
    assert read(MESSAGES, running.ask().content).text == "ok"
    (seen,) = provider.seen
    assert seen.path == path and "authorization" in seen.headers


def test_the_config_loads_without_credentials(laptop):
    (laptop.home / "a.toml").write_text(blocks("clouds.md", "toml")[0])
    done = laptop.run("check", "a.toml")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("model", "env", "client"),
    [
        ("bedrock/us.amazon.nova-pro-v1:0", {"AWS_DEFAULT_REGION": "us-west-2"}, "bedrock_converse us-west-2"),
        (
            "bedrock/openai.gpt-5.5",
            {"AWS_REGION": "us-east-2", "AWS_DEFAULT_REGION": "x"},
            "openai_responses us-east-2",
        ),
        ("bedrock/arn:aws:bedrock:eu-west-1:1:application-inference-profile/a", {}, "bedrock_converse eu-west-1"),
        (
            "Bedrock/anthropic.claude-opus-5",
            {"AWS_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": "k"},
            "anthropic_messages us-east-1 AWS_BEARER_TOKEN_BEDROCK",
        ),
        ("vertex/gemini-3-flash-preview", {"GOOGLE_CLOUD_PROJECT": "p"}, "gemini p global"),
        (
            "vertex/claude-haiku-4-5@20251001",
            {"ANTHROPIC_VERTEX_PROJECT_ID": "p", "CLOUD_ML_REGION": "us-east5", "GOOGLE_CLOUD_LOCATION": "x"},
            "anthropic_messages p us-east5",
        ),
        ("vertex/openai/gpt-oss-120b-maas", {"GOOGLE_CLOUD_PROJECT": "p"}, "openai_chat p global"),
        ("azure/team-chat", {"AZURE_OPENAI_ENDPOINT": "https://a.example/"}, "openai_chat https://a.example/"),
        (
            "azure/gpt-5.5",
            {"AZURE_OPENAI_ENDPOINT": "https://a.example", "AZURE_OPENAI_API_KEY": "k"},
            "openai_responses https://a.example AZURE_OPENAI_API_KEY",
        ),
        (
            "azure/claude-opus-5",
            {
                "ANTHROPIC_FOUNDRY_RESOURCE": "b",
                "AZURE_OPENAI_ENDPOINT": "https://a.example",
                "AZURE_OPENAI_API_KEY": "k",
            },
            "anthropic_messages https://b.services.ai.azure.com",
        ),
    ],
)
def test_a_preset_reads_the_clouds_usual_variables(laptop, model, env, client):
    done = laptop.run("init", "-", "--model", model, **env)
    assert done.returncode == 0, done.stderr
    (keys,) = tomllib.loads(done.stdout)["llm_clients"].values()
    assert keys.pop("platform") == model.split("/")[0].lower() and " ".join(keys.values()) == client


def test_two_formats_at_one_cloud_get_a_client_each(laptop):
    models = ["--capable", "bedrock/us.anthropic.claude-opus-5", "--efficient", "bedrock/us.amazon.nova-pro-v1:0"]
    clients = tomllib.loads(laptop.run("init", "-", *models, AWS_REGION="us-east-1").stdout)["llm_clients"]
    assert [client["format"] for client in clients.values()] == ["anthropic_messages", "bedrock_converse"]


@pytest.mark.parametrize(
    ("cloud", "variable"),
    [("bedrock", "AWS_REGION"), ("vertex", "GOOGLE_CLOUD_PROJECT"), ("azure", "AZURE_OPENAI_ENDPOINT")],
)
def test_a_preset_names_the_variable_that_it_lacks(laptop, cloud, variable):
    done = laptop.run("check", "--model", f"{cloud}/a")
    assert done.returncode == 1 and f"set {variable} " in done.stderr


def one_target(laptop, client, target='id = "a"'):
    route = 'routes.main = { id = "auto", type = "passthrough", target = "t" }'
    text = (
        f'schema_version = 1\n{route}\nllm_clients.c = {{ {client} }}\ntargets.t = {{ llm_client = "c", {target} }}\n'
    )
    (laptop.home / "a.toml").write_text(text)
    return "a.toml"


@pytest.mark.parametrize(
    ("client", "said"),
    [
        ('format = "openai_chat"', "`base_url` is missing"),
        ('format = "bedrock_converse", base_url = "https://a.example"', 'needs `platform = "bedrock"`'),
        ('format = "openai_chat", base_url = "https://a.example", region = "eu"', "`region` needs a `platform`"),
        ('format = "anthropic_messages", platform = "bedrok"', "`bedrock`"),
        ('format = "anthropic_messages", platform = "bedrock"', "`region` must name a region"),
        ('format = "anthropic_messages", platform = "bedrock", region = "a.example/"', "`region` must name a region"),
        ('format = "gemini", platform = "bedrock", region = "us-east-1"', "at Bedrock"),
        ('format = "gemini", platform = "vertex", region = "global"', "`project` must be"),
        ('format = "gemini", platform = "vertex", region = "global", project = "../a"', "`project` must be"),
        ('format = "openai_chat", platform = "azure"', "your resource's endpoint"),
    ],
)
def test_a_mistake_in_a_clouds_client_is_named(laptop, client, said):
    done = laptop.run("check", one_target(laptop, client))
    assert done.returncode == 1 and said in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("platform", "region", "target", "factor"),
    [
        ("bedrock", "eu-west-1", 'id = "global.anthropic.claude-haiku-4-5-20251001-v1:0"', 1),
        ("bedrock", "eu-west-1", 'id = "eu.anthropic.claude-haiku-4-5-20251001-v1:0"', 1.1),
        (
            "bedrock",
            "eu-west-1",
            'id = "arn:aws:bedrock:::a/b", model = "eu.anthropic.claude-haiku-4-5-20251001-v1:0"',
            1.1,
        ),
        ("vertex", "global", 'id = "claude-haiku-4-5@20251001"', 1),
        ("vertex", "us-east5", 'id = "claude-haiku-4-5@20251001"', 1.1),
        ("azure", None, 'id = "team-chat", model = "claude-haiku-4-5"', 1),
    ],
)
def test_prices_and_rules_find_the_model_in_a_clouds_id(laptop, logins, platform, region, target, factor):
    provider = laptop.provider(says(OK))
    client = f'format = "anthropic_messages", platform = "{platform}", base_url = "{provider.url}"'
    client += f', region = "{region}"' * bool(region) + ', project = "p"' * (platform == "vertex")
    running = laptop.serve("--config", one_target(laptop, client, target), **logins)
    assert running.ask(max_tokens=100_000).status_code == 200
    running.end()
    listed = json.loads(laptop.run("models", "anthropic/claude-haiku-4-5", "--json").stdout)["models"][0]
    assert provider.seen[0].body["max_tokens"] == listed["facts"]["max_output_tokens"]
    assert laptop.spent()["cost_usd"] == pytest.approx(listed["facts"]["price"]["input"] * factor)


@pytest.mark.parametrize("platform", ["bedrock", "azure"])
@pytest.mark.parametrize("is_trusted", [True, False])
def test_an_issuer_is_trusted_by_the_clients_ca_file(laptop, platform, is_trusted):
    made, tls = Certificates(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (laptop.home / "server.pem").write_text(made.certificate + made.key)
    (laptop.home / "ca.pem").write_text((made if is_trusted else Certificates()).authority)
    (laptop.home / "identity").write_text("made-up-identity")
    tls.load_cert_chain(laptop.home / "server.pem")
    provider = laptop.provider(says(OK))
    with closing(Upstream(tls)) as issuer:
        issuer.responder = sts if platform == "bedrock" else lambda _: token()
        env = {name: value for name, value in SECRETS.items() if name.startswith("AZURE")}
        env |= {"AZURE_AUTHORITY_HOST": issuer.url, "AWS_ENDPOINT_URL": issuer.url}
        env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": "identity", "AWS_ROLE_ARN": "arn:aws:iam::1:role/llm"}
        client = f'format = "anthropic_messages", platform = "{platform}", region = "eu", base_url = "{provider.url}"'
        client += ', ca_file = "ca.pem", max_retries = 0, connect_timeout_ms = 50000'
        response = laptop.serve("--config", one_target(laptop, client), **env).ask()
    assert len(issuer.seen) == len(provider.seen) == is_trusted
    assert response.status_code == 200 if is_trusted else "certificate" in response.text


def test_check_says_how_to_log_in(laptop):
    flags = ["--model", "vertex/gemini-3-flash-preview", "--base-url", laptop.provider().url]
    done = laptop.run("check", "--online", *flags, GOOGLE_CLOUD_PROJECT="p")
    assert done.returncode == 1 and "help: log in, as with `gcloud auth" in done.stdout

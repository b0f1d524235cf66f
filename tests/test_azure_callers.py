"""Programs that were written for Azure OpenAI, with its own client."""

import httpx2
import openai
import pytest

from harness import CHAT, Script, Turn, answer
from pages import blocks

CONFIG = """schema_version = 1
llm_clients.c = {{ format = "openai_chat", base_url = "{url}/v1" }}
targets.t = {{ id = "small", llm_client = "c" }}
routes.main = {{ id = "main", type = "passthrough", target = "t" }}
routes.nested = {{ id = "team/main", type = "passthrough", target = "t" }}
"""
KEY, HELLO = "sk-test-caller-0123456789", [{"role": "user", "content": "Hello"}]


def reply(seen):
    if seen.path.endswith("/embeddings"):
        vectors = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
        return Script.json({"object": "list", "data": vectors, "usage": {"prompt_tokens": 1, "total_tokens": 1}})
    return answer(CHAT, Turn(text="ok"), stream=bool(seen.body.get("stream")))


def serve(laptop, more=""):
    provider = laptop.provider(reply)
    (laptop.home / "a.toml").write_text(CONFIG.format(url=provider.url) + more)
    return provider, str(laptop.serve("--config", "a.toml", KEY=KEY).http.base_url)


def client(url, **settings):
    http = httpx2.Client(trust_env=False)
    return openai.AzureOpenAI(azure_endpoint=url, api_version="2025-04-01-preview", http_client=http, **settings)


def test_the_manuals_example_runs(laptop, capsys):
    exec(blocks("clouds.md", "python")[0].replace("http://127.0.0.1:4000", serve(laptop)[1]))
    assert capsys.readouterr().out == "ok\n"


def test_each_call_of_the_client_is_served_with_its_key(laptop):
    provider, url = serve(laptop, 'keys.app.key_env = "KEY"\n')
    azure = client(url, api_key=KEY)
    chunks = azure.chat.completions.create(model="team/main", messages=HELLO, stream=True)
    assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "ok"
    response = azure.responses.create(model="main", input="Hello")
    assert response.output_text == azure.responses.retrieve(response.id).output_text == "ok"
    assert azure.embeddings.create(model="main", input="Hello", encoding_format="float").data[0].embedding == [0.5]
    assert {model.id for model in azure.models.list()} == {"main", "team/main"}
    assert KEY not in str(provider.seen) and "api-version" not in str(provider.seen)
    with pytest.raises(openai.AuthenticationError):
        client(url, api_key="wrong").chat.completions.create(model="main", messages=HELLO)


def test_the_deployment_in_the_path_goes_before_the_model_and_is_held_to_the_keys_routes(laptop):
    provider, url = serve(laptop, 'keys.app = { key_env = "KEY", routes = ["main"] }\n')
    client(url, api_key=KEY, azure_deployment="main").chat.completions.create(model="gpt-4o", messages=HELLO)
    with pytest.raises(openai.PermissionDeniedError):
        client(url, api_key=KEY, azure_deployment="team/main").chat.completions.create(model="main", messages=HELLO)
    for path, model in [("deployments/main/chat/completions", {}), ("v1/chat/completions", {"model": "main"})]:
        sent = httpx2.post(
            f"{url}/openai/{path}", json={"messages": HELLO} | model, headers={"api-key": KEY}, trust_env=False
        )
        assert sent.status_code == 200, sent.text
    assert [seen.body["model"] for seen in provider.seen] == ["small"] * 3

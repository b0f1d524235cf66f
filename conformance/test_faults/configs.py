"""The gateway configurations that the faults need."""

from harness import CHAT, ask

# With no tool results to score, this route picks `first` and falls back to `second`.
FIRST_THEN_SECOND = """type = "stage_router"
picker = "efficient_first"
confidence_threshold = 0.5
efficient_target = "first"
capable_target = "second"
"""


def client(name: str, fmt: str, url: str, keys: str = "max_retries = 0") -> str:
    """A client and a target, with `name` as the name of both and as the model."""
    return f"""
[targets.{name}]
id = "{name}"
llm_client = "{name}"

[llm_clients.{name}]
format = "{fmt}"
base_url = "{url}/v1"
api_key_env = "UPSTREAM_KEY"
{keys}
"""


def routed(route: str, *tables: str) -> str:
    return f'schema_version = 1\n{"".join(tables)}\n[routes.main]\nid = "main"\n{route}\n'


def chain(url: str, fmt: str = CHAT, keys: str = "max_retries = 0", first_url: str | None = None) -> str:
    """The route `main` tries `first`, which speaks `fmt` and has `keys`, and then `second`, which speaks Chat."""
    return routed(FIRST_THEN_SECOND, client("first", fmt, first_url or url, keys), client("second", CHAT, url))


def ask_main(fmt: str = CHAT, stream: bool = False) -> dict:
    return ask(fmt, fmt, stream=stream, model="main")

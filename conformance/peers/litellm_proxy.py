"""Serves LiteLLM (`pip install 'litellm[proxy]'`, in a venv of its own) as GATEWAY, for passthrough routes."""

import argparse
import json
import os
import sys
import tomllib
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--config", type=Path, required=True)
parser.add_argument("--host", required=True)
parser.add_argument("--port", required=True)
args = parser.parse_args()
config = tomllib.loads(args.config.read_text())

PREFIX = {"openai_chat": "hosted_vllm/", "openai_responses": "openai/responses/", "anthropic_messages": "anthropic/"}
models = []
for route in (r for r in config["routes"].values() if r["type"] == "passthrough"):
    target = config["targets"][route["target"]]
    client = config["llm_clients"][target["llm_client"]]
    base = client["base_url"].removesuffix("/v1") if client["format"] == "anthropic_messages" else client["base_url"]
    params = {"model": PREFIX[client["format"]] + target["id"], "api_base": base, "api_key": "os.environ/UPSTREAM_KEY"}
    if client["format"] == "openai_chat":
        params["use_chat_completions_api"] = True
    models.append({"model_name": route["id"], "litellm_params": params})

settings = args.config.with_name("litellm.yaml")
settings.write_text(
    json.dumps(
        {
            "model_list": models,
            "general_settings": {"master_key": "os.environ/CLIENT_KEY"},
            "litellm_settings": {"drop_params": True, "telemetry": False, "num_retries": 0},
            "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        }
    )
)
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
program = str(Path(sys.executable).with_name("litellm"))
os.execv(program, [program, "--config", str(settings), "--host", args.host, "--port", args.port])

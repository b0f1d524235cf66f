"""Converts two small BERT checkpoints to GGUF: one that embeds, and one that reranks."""

import json
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import safetensors.numpy
from convert import add_sizes, writing

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# The layers that turn the first token's state into a score. An embedder does not use them.
SCORING_LAYERS = {"pooler.dense": "cls", "classifier": "cls.output"}


def spelling(token: str) -> str:
    """WordPiece marks the pieces within a word, and llama.cpp those that start one."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token[2:] if token.startswith("##") else "\u2581" + token


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens, controls = sorted(ids, key=ids.get), {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelling(token) for token in tokens])
    writer.add_token_types([gguf.TokenType.CONTROL if it in controls else gguf.TokenType.NORMAL for it in tokens])
    writer.add_token_type_count(2)
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_eos_token_id(ids["[SEP]"])


def convert(repository: str, output: Path) -> None:
    names = ["config.json", "tokenizer.json", "model.safetensors"]
    config_file, tokenizer_file, weights = (Path(huggingface_hub.hf_hub_download(repository, it)) for it in names)
    config, reranks = json.loads(config_file.read_bytes()), repository == RERANKER
    with writing(output, "bert") as writer:
        add_sizes(writer, config)
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(gguf.PoolingType.RANK if reranks else gguf.PoolingType.MEAN)
        add_tokenizer(writer, json.loads(tokenizer_file.read_bytes()))
        known = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
        for name, tensor in sorted(safetensors.numpy.load_file(weights).items()):
            layer, _, part = name.removeprefix("bert.").rpartition(".")
            if part != "position_ids" and (reranks or layer not in SCORING_LAYERS):
                writer.add_tensor(f"{SCORING_LAYERS.get(layer) or known.get_name(layer)}.{part}", np.float32(tensor))

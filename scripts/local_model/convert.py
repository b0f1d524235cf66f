"""Converts a SmolLM2 checkpoint to GGUF, since conda-forge's llama.cpp comes without its converter."""

import argparse
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import safetensors

Precision = gguf.GGMLQuantizationType
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZER_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"]


def download(names: list[str]) -> Path:
    """The folder that holds these files. They are fetched by name, since a mirror may not list them."""
    paths = [Path(huggingface_hub.hf_hub_download(REPOSITORY, name)) for name in names]
    return paths[0].parent


def add_sizes(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])


def add_architecture(writer: gguf.GGUFWriter, config: dict) -> None:
    add_sizes(writer, config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(float(config["rope_theta"]))


def add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, more: Sequence[str] = (), template: str = "") -> None:
    """`more` are further tokens, which follow the checkpoint's own, and `template` replaces its chat template."""
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    tokens = sorted((id, token) for token, id in tokenizer["model"]["vocab"].items())
    controls = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    kinds = [gguf.TokenType.CONTROL if id in controls else gguf.TokenType.NORMAL for id, _ in tokens]
    writer.add_token_list([*(token for _, token in tokens), *more])
    writer.add_token_types(kinds + [gguf.TokenType.USER_DEFINED] * len(more))
    writer.add_add_bos_token(False)  # the chat template opens the prompt itself
    special = gguf.SpecialVocab(checkpoint, load_merges=True)
    special.chat_template = template or special.chat_template
    special.add_to_gguf(writer, quiet=True)


def add_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in sorted(safetensors.deserialize((checkpoint / "model.safetensors").read_bytes())):
        data = np.frombuffer(stored["data"], np.uint8)
        weights = gguf.dequantize(data, Precision[stored["dtype"]]).reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The checkpoint rotates row i of a head with row i + head / 2, and llama.cpp rotates neighbours.
            halves = np.arange(len(weights)).reshape(-1, 2, head // 2)
            weights = weights[halves.transpose(0, 2, 1).ravel()]
        precision = Precision.Q8_0 if weights.ndim > 1 else Precision.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, precision), raw_dtype=precision)


@contextmanager
def writing(output: Path, architecture: str = "llama") -> Iterator[gguf.GGUFWriter]:
    partial = output.with_suffix(".partial")  # an interrupted run must not look like a finished one
    writer = gguf.GGUFWriter(partial, architecture)
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(output)


def convert(output: Path) -> None:
    checkpoint = download([*TOKENIZER_FILES, "model.safetensors"])
    config = json.loads((checkpoint / "config.json").read_bytes())
    with writing(output) as writer:
        add_architecture(writer, config)
        add_tokenizer(writer, checkpoint)
        add_weights(writer, checkpoint, config)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    convert(**vars(parser.parse_args()))

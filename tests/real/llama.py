"""llama.cpp from conda-forge, serving a small real model."""

import json
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download

from tests.real.programs import cached, conda, serving

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The model's own template drops tools and calls. This is ChatML with calls in the form that llama.cpp parses.
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content or '' }}"
    "{% for call in message.tool_calls or [] %}{{ '<tool_call>\\n' }}"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\n</tool_call>'
    "{% endfor %}{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if tools %}{% for tool in tools %}{% if not tool.function.name %}?{% endif %}{% endfor %}{% endif %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


@contextmanager
def llama_server(address, log, context_tokens=8192):
    program = conda("llama", "llama.cpp=*=cpu*") / "bin/llama-server"
    weights = cached("smollm2-135m-q8", convert) / "model.gguf"
    host, port = address.split(":")
    command = [program, "-m", weights, "--host", host, "--port", port]
    command += ["-c", str(context_tokens), "-t", "1", "-np", "1"]
    command += ["--device", "none", "--no-warmup"]  # its own 8-bit code is twice as fast as BLAS
    command += ["-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"]
    command += ["--temp", "0", "-n", "48", "--jinja", "--chat-template", TEMPLATE]
    with serving(command, f"http://{address}/health", log):
        yield f"http://{address}"


def convert(directory):
    """Safetensors to GGUF; conda-forge's build brings no converter."""
    directory.mkdir()
    source = Path(
        snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"])
    )
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(directory / "model.gguf", "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, json.loads((source / "tokenizer.json").read_text()), config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors(source / "model.safetensors"):
        if count := heads.get(
            name.split(".")[-2]
        ):  # llama.cpp rotates neighbouring rows, not a head's halves
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim > 1 else gguf.GGMLQuantizationType.F32
        stored_name = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(stored_name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer, tokenizer, config):
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def tensors(path):
    data = memoryview(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16"
            first, last = (start + offset for offset in entry["data_offsets"])
            upper_halves = numpy.frombuffer(data[first:last], numpy.uint16).astype(numpy.uint32)
            yield name, (upper_halves << 16).view(numpy.float32).reshape(entry["shape"])

"""`to_gguf.py REPO FILE` saves a SmolLM2 model of the hub in llama.cpp's format."""

import json
import sys

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def describe(writer, config):
    sizes = {
        writer.add_block_count: config.num_hidden_layers,
        writer.add_context_length: config.max_position_embeddings,
        writer.add_embedding_length: config.hidden_size,
        writer.add_feed_forward_length: config.intermediate_size,
        writer.add_head_count: config.num_attention_heads,
        writer.add_head_count_kv: config.num_key_value_heads,
        writer.add_layer_norm_rms_eps: config.rms_norm_eps,
        writer.add_rope_freq_base: config.rope_parameters["rope_theta"],
    }
    for add, value in sizes.items():
        add(value)


def add_words(writer, tokenizer):
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for number in tokenizer.added_tokens_decoder:
        kinds[number] = gguf.TokenType.CONTROL
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(list(map(" ".join, merges)))
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)


def add_weights(writer, model):
    size = model.config.head_dim
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    # The rows that RoPE turns together are half a head apart here, and neighbours there.
    paired = torch.arange(size).view(2, -1).T.flatten()
    for name, weights in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = torch.cat([head[paired] for head in weights.split(size)])
        values = weights.detach().to(torch.float16 if weights.dim() == 2 else torch.float32)
        writer.add_tensor(names.get_name(name, [".weight"]), values.numpy())


if __name__ == "__main__":
    repo, file = sys.argv[1:]
    model = AutoModelForCausalLM.from_pretrained(repo, dtype=torch.float32)
    writer = gguf.GGUFWriter(file, "llama")
    describe(writer, model.config)
    add_words(writer, AutoTokenizer.from_pretrained(repo))
    add_weights(writer, model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()

"""Tiny random models with a real tokenizer, made without a download."""

import os
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

# Where the equivalence tests run.
DEVICE = os.environ.get("CHARTGROUND_TEST_DEVICE", "cpu")
WINDOW = 8
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
_SPECIAL = ["<|pad|>", "<|bos|>", "<|eos|>", "<|turn|>", "<|end|>"]
_TEXT = """Judge the statement after this chart in two ways. It is true if it is correct medicine in
general. It is supported if the chart shows that this patient has the condition and received the
drug or procedure. Answer with one label only: true and supported, true but unsupported, false.

Chart: Diagnoses Procedures Medications Statement: Label? Write one statement that is medically
true. user assistant system treats treated used for acute chronic unspecified disease failure
heart kidney hypertension diabetes infection insulin heparin sodium tablet oral daily mg PO IV"""

_SMALL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 8192,
}
_MIXED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
_SETTINGS = {
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "gemma2": _SMALL | _MIXED | {"attn_logit_softcapping": 2.0},
    "gemma3_text": _SMALL | _MIXED | {"final_logit_softcapping": 5.0, "query_pre_attn_scalar": 4},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 8192},
    "granite": _SMALL | {"logits_scaling": 2.0, "attention_multiplier": 0.5},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "ministral": _SMALL | _MIXED,
    "mistral": _SMALL | {"sliding_window": WINDOW},
    "mixtral": _SMALL | {"sliding_window": WINDOW, "num_local_experts": 4},
    "olmo3": _SMALL | _MIXED,
    "phi3": _SMALL | {"sliding_window": WINDOW},
    "qwen2": _SMALL | _MIXED | {"use_sliding_window": True},
    "qwen3": _SMALL | _MIXED | {"use_sliding_window": True},
    "qwen3_moe": _SMALL | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "smollm3": _SMALL | _MIXED | {"use_sliding_window": True, "no_rope_layers": [1, 0]},
}


@cache
def _trained_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=_SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([_TEXT, "\n\n"], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<|bos|> $A", special_tokens=[("<|bos|>", 1)]
    )
    return tokenizer.to_str()


def tiny_tokenizer(template=CHAT_TEMPLATE):
    """Byte-level, so it spells any text. It adds BOS by itself, and "Q1" is two tokens."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained_tokenizer()),
        pad_token="<|pad|>",
        bos_token="<|bos|>",
        eos_token="<|eos|>",
        chat_template=template,
    )


def tiny_model(architecture="llama", *, seed=0, **settings):
    """The weights are large enough that a wrong mask or position changes the scores plainly."""
    tokens = {"vocab_size": 512, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    own = _SETTINGS.get("gemma3_text" if architecture == "gemma3" else architecture, _SMALL)
    settings = tokens | {"initializer_range": 0.2} | own | settings
    if architecture == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
        settings = {"text_config": settings, "vision_config": vision, "mm_tokens_per_image": 4}
        settings["initializer_range"] = 0.2
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = AutoConfig.for_model(architecture, **settings)
        return AutoModelForCausalLM.from_config(config).eval()


def save_tiny_model(folder, architecture="llama", *, chat_template=True, seed=0, **settings):
    """`architecture` is a Transformers model type, and `settings` change its configuration."""
    tiny_model(architecture, seed=seed, **settings).save_pretrained(folder)
    tiny_tokenizer(CHAT_TEMPLATE if chat_template else None).save_pretrained(folder)
    return Path(folder)

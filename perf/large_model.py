"""SFT, CoRFu and scoring at the size of an 8B model, for a GPU.

The model has Llama-3.1-8B's shape and random weights, so nothing is downloaded but a tokenizer. The
figures say whether it fits and how fast it goes, and nothing about what it learns.
"""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from measuring import describe_machine, note, print_results, timed
from train_speed import write_pairs
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from chartground import evaluate, train

SHAPE = {
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--tokens", type=int, default=2827, help="tokens in a chart; the paper's longest")
    add("--pairs", type=int, default=9, help="pairs of statements to a chart")
    add("--charts", type=int, default=16)
    return parser.parse_args()


def save_model(folder: Path, tokenizer: Any) -> Path:
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(LlamaConfig(**SHAPE), dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def measure(name: str, work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    result, seconds = timed(work)
    figures = {"seconds": seconds, "peak_gib": torch.cuda.max_memory_allocated() / 2**30}
    note(f"{name}: {figures}")
    return result, {name: round(value, 1) for name, value in figures.items()}


def main() -> int:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        note("This needs a GPU with 24 GB or more.")
        return 2
    tokenizer, results = AutoTokenizer.from_pretrained(arguments.tokenizer), {}
    with TemporaryDirectory() as name:
        scratch = Path(name)
        model = save_model(scratch / "model", tokenizer)
        benchmark = write_pairs(scratch / "benchmark", tokenizer, arguments, arguments.pairs)
        both = {"epochs": 1, "validation": False, "gradient_checkpointing": True}
        sft, corfu = scratch / "sft", scratch / "corfu"
        _, results["sft"] = measure("sft", lambda: train("sft", benchmark, model, sft, **both))
        trained, results["corfu"] = measure(
            "corfu", lambda: train("corfu", benchmark, model, corfu, adapter=sft, **both)
        )
        scores, results["eval"] = measure(
            "eval",
            lambda: evaluate(benchmark, model, scratch / "run", split="train", adapter=corfu),
        )
    first_loss = trained.log[0].loss
    print_results(
        results
        | {"first_corfu_loss": first_loss, "items": scores.n, "answered": scores.outcomes.answered}
        | {"machine": describe_machine("torch", "transformers", "peft")},
        as_json=arguments.json,
    )
    return int(abs(first_loss - math.log(2)) > 0.01 or scores.outcomes.answered < scores.n)


if __name__ == "__main__":
    sys.exit(main())

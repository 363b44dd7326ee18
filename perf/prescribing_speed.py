"""Prescribing questions answered by our engine and by plain generation, in one run.

`ratio` is the time of Transformers' `generate`, one prompt at a time, over ours. Both get the same
weights, precision and prompts, and must give the same replies. Our time includes the chat template
and tokenising. The stays that are timed are spread evenly from those that share least to those that
share most, among all that have enough questions.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from measuring import describe_machine, load, note, print_results, timed

from chartground import build_prescribing, load_benchmark
from chartground.models.interface import ModelOptions, Request
from chartground.models.local.engine import LocalModel
from chartground.models.local.generation import generate
from chartground.models.local.tree import pack

# Two replies may part only where plain generation's two likeliest tokens are this close.
TIE = {torch.float32: 1e-3, torch.bfloat16: 0.5, torch.float16: 0.1}


def parse_arguments() -> argparse.Namespace:
    data = os.environ.get("CHARTGROUND_TEST_DATA", Path(__file__).parents[2] / "shared/data")
    demo = Path(data, "mimic-iv-demo-2.2")
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--device", default="auto")
    add("--dtype", default="auto")
    add("--records", default=demo if demo.is_dir() else "mimic-demo")
    add("--benchmark", help="use this prescribing benchmark, and build none")
    add("--questions", type=int, default=8, help="questions to a stay")
    add("--scattered", action="store_true", help="take them from all over a stay, not in a row")
    add("--stays", type=int, default=3, help="stays to time")
    add("--max-tokens", type=int, default=16, help="long replies would flatter our batching")
    add("--layers", type=int, help="keep only so many layers: a quick check, not a fair ratio")
    return parser.parse_args()


def stays_of(folder: str | Path, questions: int, *, scattered: bool) -> list[list[Request]]:
    """Of each stay that has enough, the questions in its middle, or a sample from all over it."""
    benchmark = load_benchmark(folder)
    items = [item for split in ("train", "validation", "test") for item in benchmark.items(split)]
    stays = []
    for group, found in groupby(items, key=lambda item: item.group):
        own = sorted(found, key=lambda item: item.context_id if scattered else item.time)
        if len(own) >= questions:
            start = 0 if scattered else (len(own) - questions) // 2
            prompts = {
                item.id: benchmark.kind.prompt(item, benchmark.contexts[item.context_id])
                for item in own[start : start + questions]
            }
            stays.append([Request(name, group, prompt) for name, prompt in prompts.items()])
    return stays


def tokens_of(loaded: Any, requests: Sequence[Request]) -> list[tuple[int, ...]]:
    return [loaded.encoder.opening(request.prompt.messages).tokens for request in requests]


def token_counts(loaded: Any, requests: Sequence[Request]) -> tuple[int, int]:
    """The prompt tokens that plain generation computes, and those that we do."""
    prompts = tokens_of(loaded, requests)
    return sum(map(len, prompts)), sum(map(len, pack(prompts)))


@torch.no_grad()
def generate_plainly(loaded: Any, prompt: Sequence[int], budget: int) -> tuple[list[int], Any]:
    tokens = torch.tensor([prompt], device=loaded.model.device)
    stops = list(loaded.encoder.stop_tokens)
    result = loaded.model.generate(
        input_ids=tokens,
        attention_mask=torch.ones_like(tokens),
        max_new_tokens=budget,
        do_sample=False,
        repetition_penalty=1.0,
        eos_token_id=stops,
        pad_token_id=stops[0],
        use_cache=True,
        return_dict_in_generate=True,
        output_logits=True,
    )
    return result.sequences[0, len(prompt) :].tolist(), result.logits


def gap_where_they_part(ours: Sequence[int], theirs: Sequence[int], logits: Any) -> float | None:
    for step, (mine, other) in enumerate(zip(ours, theirs, strict=False)):
        if mine != other:
            return float(logits[step][0, other] - logits[step][0, mine])
    return None if len(ours) == len(theirs) else float("inf")


def compare(loaded: Any, peer: Any, stay: Sequence[Request], budget: int) -> dict[str, Any]:
    engine, prompts = LocalModel(loaded, ModelOptions(max_tokens=budget)), tokens_of(peer, stay)
    replies, ours = timed(lambda: list(engine.answer(stay, "generate")))
    plain, theirs = timed(lambda: [generate_plainly(peer, each, budget) for each in prompts])
    stops = peer.encoder.stop_tokens
    texts = [peer.encoder.decode([t for t in tokens if t not in stops]) for tokens, _ in plain]
    equal = sum(reply.text == text for reply, text in zip(replies, texts, strict=True))
    gaps = [None]
    if equal < len(stay):
        # A reply holds only text, so its tokens are generated again, outside the timing.
        again = generate(loaded.model, prompts, [budget] * len(stay), stops)
        gaps = [gap_where_they_part(a.tokens, *b) for a, b in zip(again, plain, strict=True)]
    note(f"{sum(map(len, prompts))} prompt tokens: {ours:.1f} s, against {theirs:.1f} s")
    return {
        "prompt_tokens": sum(map(len, prompts)),
        "seconds": round(ours, 2),
        "plain_seconds": round(theirs, 2),
        "equal_replies": equal,
        "widest_gap": max((gap for gap in gaps if gap is not None), default=0.0),
    }


def measure(arguments: argparse.Namespace, stays: list[list[Request]]) -> dict[str, Any]:
    loaded, peer = load(arguments, arguments.layers), load(arguments, arguments.layers)
    counts = [token_counts(loaded, stay) for stay in stays]
    ranked = sorted(range(len(stays)), key=lambda at: counts[at][0] / counts[at][1])
    size = min(arguments.stays, len(stays))
    chosen = [ranked[(2 * part + 1) * len(ranked) // (2 * size)] for part in range(size)]
    warm_up = tokens_of(loaded, stays[0])[0][:200]
    generate(loaded.model, [warm_up], [2], ())
    generate_plainly(peer, warm_up, 2)
    runs = [compare(loaded, peer, stays[at], arguments.max_tokens) for at in chosen]

    def token_ratio(indices: Sequence[int]) -> float:
        plain, shared = (sum(counts[at][side] for at in indices) for side in (0, 1))
        return round(plain / shared, 2)

    return {
        "ratio": round(sum(r["plain_seconds"] for r in runs) / sum(r["seconds"] for r in runs), 2),
        "outputs_agree": all(run["widest_gap"] <= TIE[loaded.model.dtype] for run in runs),
        "equal_replies": sum(run["equal_replies"] for run in runs),
        "questions": size * arguments.questions,
        "token_ratio": token_ratio(chosen),
        "token_ratio_of_all_stays": token_ratio(ranked),
        "stays_with_enough_questions": len(stays),
        "stays": runs,
        "model": arguments.model,
        "dtype": str(loaded.model.dtype).removeprefix("torch."),
        "machine": describe_machine("torch", "transformers"),
    }


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (
            arguments.benchmark or build_prescribing(arguments.records, Path(scratch, "b")).path
        )
        stays = stays_of(folder, arguments.questions, scattered=arguments.scattered)
    if not stays:
        sys.exit(f"No stay has {arguments.questions} questions. Give a lower --questions.")
    results = measure(arguments, stays)
    print_results(results, as_json=arguments.json)
    if not results["outputs_agree"]:
        sys.exit("The replies differ by more than rounding explains, so the ratio means nothing.")


if __name__ == "__main__":
    main()

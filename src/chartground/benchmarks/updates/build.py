"""`build updates`: training items from update events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from chartground.benchmarks.folder import Benchmark, BenchmarkManifest
from chartground.benchmarks.items import Context, Split
from chartground.benchmarks.publishing import command_line, publish_benchmark
from chartground.benchmarks.splits import format_ratios, parse_ratios
from chartground.benchmarks.updates.budget import Meter, Unit, afford, spend
from chartground.benchmarks.updates.event_file import EventFile, read_events
from chartground.benchmarks.updates.formats import Renderer
from chartground.benchmarks.updates.generated import reworded
from chartground.benchmarks.updates.item import FORMATS, Format, UpdateItem
from chartground.benchmarks.updates.options import AnswerPool
from chartground.benchmarks.updates.validation import problems
from chartground.benchmarks.updates.vignettes import (
    Group,
    all_vignettes,
    related_groups,
    shuffled_groups,
    split_groups,
)
from chartground.files.errors import InputError
from chartground.files.folders import check_destination
from chartground.files.progress import log
from chartground.files.provenance import Source
from chartground.models.calls import StoredCalls, calls_file
from chartground.models.interface import ModelOptions, ModelUnavailable
from chartground.models.load import load_model
from chartground.models.tokens import DEFAULT_TOKENIZER, TokenCounter

# The formats that each control applies to.
CONTROLS: dict[str, tuple[Format, ...]] = {
    "expanded": ("msq", "fitb", "saq"),
    "padded": ("msq",),
    "shuffled": ("emq",),
}


@dataclass(frozen=True)
class Plan:
    """What the builds of all formats and controls have in common."""

    events: EventFile
    groups: dict[Split, Sequence[Group]]
    pool: AnswerPool
    meter: Meter
    budget: int
    seed: int
    # Holds all that does not depend on the format.
    manifest: BenchmarkManifest


def build_updates(
    events: str | Path,
    out: str | Path,
    *,
    format: str = "emq",
    control: str | None = None,
    budget: int | None = None,
    budget_unit: str = "tokens",
    tokenizer: str | Path = DEFAULT_TOKENIZER,
    ratios: str | Sequence[float] = "80/10/10",
    seed: int = 0,
    generator: str | None = None,
    calls: str | Path | None = None,
    device: str = "auto",
    dtype: str = "auto",
    concurrency: int = 16,
    allow_hosts: Sequence[str] = (),
    open_data: bool = False,
    overwrite: bool = False,
) -> Benchmark:
    """Render update events as `emq`, `msq`, `fitb` or `saq` items to train on.

    Builds that differ only in `format` show the same vignettes, and spend the same `budget` on
    their train split. `control` is `expanded`, `padded` or `shuffled`.
    """
    out = Path(out)
    chosen = _checked_format(format.lower(), control)
    check_destination(out, overwrite=overwrite)
    hosts = (allow_hosts,) if isinstance(allow_hosts, str) else tuple(allow_hosts)
    plan = plan_updates(
        read_events(events, open_data=open_data),
        budget=budget,
        budget_unit=budget_unit,
        tokenizer=tokenizer,
        ratios=ratios,
        seed=seed,
        generator=generator,
        calls=calls_file(out, calls),
        options=ModelOptions(None, device, dtype, concurrency=concurrency, allow_hosts=hosts),
    )
    manifest = plan.manifest
    command = [*manifest.command, *command_line(open_data=open_data)]
    plan = replace(plan, manifest=manifest.model_copy(update={"command": command}))
    return publish_updates(plan, chosen, control, out, overwrite=overwrite)


def plan_updates(
    events: EventFile,
    *,
    budget: int | None,
    budget_unit: str,
    tokenizer: str | Path,
    ratios: str | Sequence[float],
    seed: int,
    generator: str | None,
    calls: Path,
    options: ModelOptions,
) -> Plan:
    shares = parse_ratios(ratios)
    meter = Meter(_checked_unit(budget_unit), TokenCounter(tokenizer))
    dropped: Counter[str] = Counter()
    groups = related_groups(all_vignettes(events.events, dropped), seed, dropped)
    if not groups:
        raise InputError(
            f"In {events.path} every old answer is the new one. Add an event that changes one."
        )
    splits = split_groups(groups, shares)
    sources, errors = events.sources, 0
    if generator:
        stored = StoredCalls(load_model(generator, options, sensitivity=events.sensitivity), calls)
        splits = {split: reworded(members, stored, dropped) for split, members in splits.items()}
        _check_any_written(splits, stored, calls)
        sources, errors = [*sources, _generator_source(generator)], stored.errors
    pool = AnswerPool(vignette for group in groups for vignette in group)
    wanted = splits["train"]
    splits["train"], spent = afford(wanted, budget, meter, pool, seed)
    dropped["vignettes beyond the budget"] = sum(map(len, wanted[len(splits["train"]) :]))
    settings: dict[str, Any] = {
        "budget": spent,
        "budget_unit": meter.unit,
        "tokenizer": meter.counter.name,
        "ratios": format_ratios(shares),
        "seed": seed,
        "generator": generator,
    }
    flags = settings | {"budget": budget, "allow_host": options.allow_hosts}
    manifest = BenchmarkManifest(
        kind="updates",
        sensitivity=events.sensitivity,
        settings=settings | {"allowed_hosts": list(options.allow_hosts)},
        inputs=events.inputs | meter.counter.inputs,
        sources=sources,
        counts={},
        dropped=dropped,
        cohort={"events read": len(events.events)}
        | {"events rendered": _count_events([each for s in splits.values() for each in s])},
        command=command_line("build", "updates", events=events.path, **flags),
        model_errors=errors,
    )
    return Plan(events, splits, pool, meter, spent, seed, manifest)


def publish_updates(
    plan: Plan, format: Format, control: str | None, out: Path, *, overwrite: bool
) -> Benchmark:
    splits = {split: render_split(plan, split, format, control) for split in plan.groups}
    items = [item for members in splits.values() for item in members]
    for item in items:
        for problem in problems(item):
            raise InputError(
                f"{plan.events.path}, event {' or '.join(item.event_ids)}: as {format.upper()}, "
                f"{problem}. Reword the answers as plain, distinct text."
            )
    coverage = _coverage(splits["train"], plan.meter)
    if format == "emq" and splits["train"] and not coverage["unchanged_vignettes"]:
        log.warning(
            "No group has an unchanged vignette. Add rows whose old and new answers are the same."
        )
    if format == "emq" and (alone := sum(len(item.vignettes) == 1 for item in items)):
        log.warning("%d EMQ items have one vignette, as their topic has no other.", alone)
    manifest = plan.manifest.model_copy(
        update={
            "settings": {"format": format, "control": control} | plan.manifest.settings,
            "coverage": {"train": coverage},
            "command": [*plan.manifest.command, *command_line(format=format, control=control)],
        }
    )
    contexts = [Context.of(item.question) for item in items]
    return publish_benchmark(out, manifest, splits, contexts, overwrite=overwrite)


def render_split(
    plan: Plan, split: Split, format: Format, control: str | None = None
) -> list[UpdateItem]:
    """Only train has a budget. A control takes its size from the format that it is set against."""
    groups = plan.groups[split]
    if control == "shuffled":
        groups = shuffled_groups(groups, plan.seed)
    renderer = Renderer(format, plan.pool, plan.seed, padded=control == "padded")
    if split != "train":
        return [item for group in groups for item in renderer.render(group)]
    if control is None:
        return list(spend(renderer.endless(groups), plan.budget, plan.meter))
    size = len(render_split(plan, split, format))
    if control == "expanded":
        own, size = size, sum(len(item.vignettes) for item in render_split(plan, split, "emq"))
        if size < own:
            log.warning(
                "For as many tokens EMQ shows fewer vignettes than %s, so this control is smaller "
                "than the plain format. The paper's has --budget-unit items.",
                format.upper(),
            )
    return list(islice(renderer.endless(groups), size))


def _coverage(items: Sequence[UpdateItem], meter: Meter) -> dict[str, Any]:
    vignettes = {vignette for item in items for vignette in item.vignettes}
    return {
        "items": len(items),
        "tokens": sum(map(meter.tokens, items)),
        "reply_tokens": sum(meter.counter.count_each([item.reply for item in items])),
        "changed_vignettes": sum(each.old is not None for each in vignettes),
        "unchanged_vignettes": sum(each.old is None for each in vignettes),
        "vignettes_shown": sum(len(item.vignettes) for item in items),
    }


def _count_events(groups: Sequence[Group]) -> int:
    return sum(not vignette.beside for group in groups for vignette in group)


def _checked_format(name: str, control: str | None) -> Format:
    if name not in FORMATS:
        raise InputError(f"There is no --format '{name}'. Choose {', '.join(FORMATS)}.")
    if control is not None and control not in CONTROLS:
        raise InputError(f"There is no --control '{control}'. Choose {', '.join(CONTROLS)}.")
    if control is not None and name not in CONTROLS[control]:
        raise InputError(f"--control {control} needs --format {' or '.join(CONTROLS[control])}.")
    return name


def _checked_unit(name: str) -> Unit:
    units: tuple[Unit, ...] = get_args(Unit)
    if name not in units:
        raise InputError(f"There is no --budget-unit '{name}'. Choose {' or '.join(units)}.")
    return name


def _check_any_written(
    splits: dict[Split, Sequence[Group]], calls: StoredCalls, path: Path
) -> None:
    if any(splits.values()):
        return
    if calls.errors:
        raise ModelUnavailable("The generator's calls failed. The same command asks again.")
    raise InputError(
        f"Nothing that the generator wrote passed validation. Its replies are in {path}. "
        "Name a stronger --generator, or leave it out to use the templates."
    )


def _generator_source(generator: str) -> Source:
    return Source(
        role="generator",
        name=f"{generator.partition('@http')[0]} (model-written vignettes and rationales)",
        licence="the model's own terms",
        sensitivity="open",
    )

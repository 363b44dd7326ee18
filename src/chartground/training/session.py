"""One training run, from the benchmark folder to the adapter folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import torch

from chartground.benchmarks.folder import Benchmark
from chartground.benchmarks.kind import Kind
from chartground.files.errors import InputError
from chartground.files.folders import MANIFEST
from chartground.files.hashing import hash_file, hash_value
from chartground.files.progress import log
from chartground.files.provenance import strictest
from chartground.models.adapter import (
    START_MANIFEST,
    AdapterManifest,
    TrainingLogEntry,
    adapter_sensitivity,
    read_adapter_manifest,
)
from chartground.models.local.loading import LoadedModel
from chartground.models.processes import together
from chartground.training.corfu import Corfu
from chartground.training.examples import ChartExamples, Example, encode_charts, items_by_chart
from chartground.training.loop import Loop
from chartground.training.lora import load_for_training, lora_shape
from chartground.training.method import Method
from chartground.training.processes import Processes
from chartground.training.references import References
from chartground.training.schedule import Step, charts_in, plan_steps
from chartground.training.settings import CorfuSettings, Job
from chartground.training.sft import Sft
from chartground.training.validation import Validation
from chartground.training.workspace import Workspace, differences


def run_session(job: Job, benchmark: Benchmark) -> tuple[AdapterManifest, list[TrainingLogEntry]]:
    processes = Processes(job.options.device)
    method = _method(job, benchmark.kind)
    with closing(Workspace(job.out, overwrite=job.overwrite)) as workspace, _explaining_memory(job):
        _check_start_is_safe(job, workspace)
        processes.from_first(workspace.open)
        # One machine may take an hour longer than another to fetch the model.
        with together():
            loaded = load_for_training(job)
            charts, dropped = _read_charts(job, benchmark, method, loaded)
            validate = _validation(job, benchmark, loaded, processes)
            steps = plan_steps(charts, job.settings)
            manifest = _manifest(job, benchmark, loaded, steps, dropped)
        _check_all_agree(manifest, processes)
        processes.from_first(lambda: workspace.begin(manifest))
        _announce(manifest, job, processes)
        references = References(loaded, job.references or workspace.references, processes)
        method.prepare(charts_in(steps), references)
        loop = Loop(job, loaded.model, method, steps, validate, manifest, workspace, processes)
        entries = loop.run()
        kept = best_epoch(entries, benchmark.kind)
        keep_epochs = job.settings.keep_epochs
        published = processes.from_first(
            lambda: workspace.publish(kept, manifest, entries, keep_epochs=keep_epochs)
        )
    processes.finish()
    return published, entries


def best_epoch(entries: Sequence[TrainingLogEntry], kind: Kind[Any]) -> TrainingLogEntry:
    """The last step of the epoch that did best on validation; of equals, the latest."""
    name, metric = next(iter(kind.metric_info.items()))
    sign = -1 if metric.lower_is_better else 1
    ranked = [
        (sign * value, place)
        for place, entry in enumerate(entries)
        if (value := (entry.validation or {}).get(name)) is not None
    ]
    return entries[max(ranked)[1] if ranked else -1]


def _method(job: Job, kind: Kind[Any]) -> Method:
    method = Corfu(kind, job.settings) if isinstance(job.settings, CorfuSettings) else Sft(kind)
    method.examples([], {})  # Refuses an unknown choice before the model is loaded.
    return method


@contextmanager
def _explaining_memory(job: Job) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        remedy = (
            "Use a larger device, or begin again with --dtype bfloat16, a smaller model, or a "
            "lower --max-context and --drop-too-long."
            if job.gradient_checkpointing
            else "Add --gradient-checkpointing, and the run resumes."
        )
        raise InputError(
            f"The device ran out of memory while training {job.out}. A lower --batch-size won't "
            f"help, as long charts go through one at a time. {remedy}"
        ) from error


def _check_all_agree(manifest: AdapterManifest, processes: Processes) -> None:
    """Each machine reads its own copies, and gradients of unlike runs would add up unnoticed."""
    first, *others = processes.gather([manifest])
    for other in others:
        if found := differences(first, other):
            raise InputError(
                f"The launched processes differ in {', '.join(found)}. "
                "Give every machine the same command, benchmark and model."
            )


def _check_start_is_safe(job: Job, workspace: Workspace) -> None:
    start = job.options.adapter
    for folder in (job.out.resolve(), workspace.folder):
        if start is not None and start.resolve().is_relative_to(folder):
            raise InputError(
                f"Training to {job.out} would replace {start}, the adapter that it starts from. "
                "Choose another --out."
            )


def _read_charts(
    job: Job, benchmark: Benchmark, method: Method, loaded: LoadedModel
) -> tuple[list[ChartExamples], Counter[str]]:
    items = items_by_chart(benchmark, "train")
    dropped: Counter[str] = Counter()

    def examples() -> Iterator[tuple[str, list[Example]]]:
        for chart_id, chart_items in items.items():
            if not (found := method.examples(chart_items, benchmark.contexts)):
                dropped["charts with no example for these settings"] += 1
            yield chart_id, found

    drop = job.settings.drop_too_long
    charts = list(encode_charts(examples(), len(items), loaded, dropped, drop_too_long=drop))
    if not charts:
        reasons = "; ".join(f"{count} {reason}" for reason, count in dropped.items())
        raise InputError(
            f"{benchmark.path / 'train.jsonl'} gives nothing to train on ({reasons or 'no items'})."
            " Build a benchmark with a larger train split, or change the settings."
        )
    return charts, dropped


def _validation(
    job: Job, benchmark: Benchmark, loaded: LoadedModel, processes: Processes
) -> Validation | None:
    if not job.settings.validation:
        return None
    validation = Validation(benchmark, loaded, job.options, processes)
    if not validation.charts:
        log.warning("The validation split is empty, so the last epoch is kept unchecked.")
        return None
    return validation


def _manifest(
    job: Job,
    benchmark: Benchmark,
    loaded: LoadedModel,
    steps: Sequence[Step],
    dropped: Counter[str],
) -> AdapterManifest:
    charts, start = charts_in(steps), job.options.adapter
    earlier = read_adapter_manifest(start) if start else None
    files = ["train.jsonl", *(["validation.jsonl"] if job.settings.validation else [])]
    inputs = {name: hash_file(benchmark.path / name) for name in files}
    inputs["training tokens"] = hash_value([chart.token_hash() for chart in charts], length=64)
    inputs |= loaded.identity
    if start and earlier:
        inputs[START_MANIFEST] = hash_file(start / MANIFEST)
    settings = job.settings.model_dump() | lora_shape(loaded.model)
    return AdapterManifest(
        method=job.method,
        base_model=job.model,
        sensitivity=strictest(benchmark.manifest.sensitivity, adapter_sensitivity(start)),
        settings=settings | {"max_context": loaded.max_length},
        inputs=inputs,
        sources=list(
            dict.fromkeys([*(earlier.sources if earlier else []), *benchmark.manifest.sources])
        ),
        benchmark=str(benchmark.path),
        start_adapter=str(start) if start else None,
        counts={
            "charts": len({chart.id for chart in charts}),
            "examples": sum(len(chart.examples) for chart in charts),
            "steps": len(steps),
        },
        dropped=dict(dropped),
    )


def _announce(manifest: AdapterManifest, job: Job, processes: Processes) -> None:
    log.info("Training on %(examples)d examples of %(charts)d charts.", manifest.counts)
    for reason, count in manifest.dropped.items():
        log.warning("Left out: %d %s.", count, reason)
    if job.settings.batch_size % processes.count:
        log.warning(
            "--batch-size %d is not a multiple of the %d processes, so some will wait.",
            job.settings.batch_size,
            processes.count,
        )

"""The CoRFu study: the paper's table, and the same methods from an early checkpoint."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import Timeout

from chartground.benchmarks.folder import CONTEXTS
from chartground.evaluation.comparison import FEW_PATIENTS
from chartground.evaluation.folder import Run
from chartground.evaluation.wording import model_name, outcomes_in_words, percent
from chartground.files.errors import InputError
from chartground.files.folders import whole_file
from chartground.files.hashing import hash_file
from chartground.files.progress import log
from chartground.files.stored import write_json
from chartground.models.adapter import read_adapter_manifest
from chartground.reports.study import write_study_page
from chartground.reports.study_results import ArmResult, StudyResults
from chartground.reports.study_tables import markdown
from chartground.studies.contrasts import sections
from chartground.studies.corfu_arms import ADAPTERS, Study
from chartground.studies.corfu_design import (
    SFT,
    Arm,
    arms,
    later_settings,
    questions,
    sft_settings,
    sweep,
)
from chartground.studies.folder import StudyManifest, check_folder, claim_folder
from chartground.training.train import check_trainable

_METRICS = ("macro_f1", "hsr", "tir", "q1_recall")


def run_study(study: Study, patterns: Sequence[str]) -> StudyResults:
    """Do the arms that match a pattern and are not yet done, then tabulate all that are done.

    An arm that another command is working on is left to it.
    """
    chosen = choose_arms(arms(study.design), patterns)
    _check(study)
    if chosen:
        check_trainable(study.model)
    for place, arm in enumerate(chosen, start=1):
        try:
            with study.lock(arm.name).acquire(blocking=False):
                run = study.finished_run(arm)
                if run is None or run.scores.outcomes.errored:
                    log.info("Arm %d of %d: %s", place, len(chosen), arm.title)
                    study.complete(arm)
                    # Not sooner, or a misspelt model would be the study's for good.
                    claim_folder(study.out, _manifest(study))
        except Timeout:
            log.info("Another command is working on %s, and is left to it.", arm.name)
    with study.lock("results"):
        results = _results(study)
        _write(results, study)
    return results


def choose_arms(known: Sequence[Arm], patterns: Sequence[str]) -> list[Arm]:
    chosen = []
    for pattern in patterns:
        if not (matches := [arm for arm in known if fnmatchcase(arm.name, pattern)]):
            names = ", ".join(arm.name for arm in known)
            raise InputError(f"No arm is named '{pattern}'. Give --arms some of: {names}.")
        chosen += matches
    return list(dict.fromkeys(chosen))


def output_files(study: Study) -> tuple[Path, Path, Path]:
    """The results as JSON, as Markdown and as a page."""
    stem = "results" if study.split == "test" else f"results-{study.split}"
    return study.out / f"{stem}.json", study.out / f"{stem}.md", study.out / f"{stem}.html"


def _manifest(study: Study) -> StudyManifest:
    folder, files = study.benchmark.path, (CONTEXTS, "train.jsonl", "validation.jsonl")
    return StudyManifest(
        study="corfu",
        settings={
            "benchmark": {name: hash_file(folder / name) for name in files},
            "--model": study.model,
            "--dtype": study.options.dtype,
        },
    )


def _check(study: Study) -> None:
    """Refuse now what would stop the study hours in."""
    design, benchmark = study.design, study.benchmark
    if not set(_METRICS) <= set(benchmark.kind.metric_info):
        raise InputError(
            f"{benchmark.path} is not a statement benchmark. Build one for this study."
        )
    log.info("Each arm is scored on %d items.", study.digest.size)
    epochs = sft_settings(design).epochs
    if not benchmark.items("train"):
        raise InputError(f"{benchmark.path} has no train split. Build it with other --ratios.")
    if not 1 <= (design.early_epoch or 1) <= epochs:
        raise InputError(
            f"--early-epoch is {design.early_epoch}. Give an epoch from 1 to {epochs}."
        )
    benchmark.items("validation")
    check_folder(study.out, _manifest(study), may_hold=(ADAPTERS, "runs", "references"))
    for arm in arms(design):
        if arm.method and arm != SFT:
            later_settings(arm, design, steps_in_an_epoch=1)
        if not study.overwrite:
            study.check_nothing_is_stale(arm)


def _results(study: Study) -> StudyResults:
    listed = arms(study.design)
    runs = {arm.name: run for arm in listed if (run := study.finished_run(arm))}
    missing = [arm.name for arm in listed if arm.name not in runs]
    manifest = study.benchmark.manifest
    return StudyResults(
        title="CoRFu beside SFT and DPO",
        model=model_name(study.model),
        split=study.split,
        sensitivity=manifest.sensitivity,
        sources=manifest.sources,
        metrics={name: study.benchmark.kind.metric_info[name].title for name in _METRICS},
        arms=[_arm_result(arm, runs[arm.name]) for arm in listed if arm.name in runs],
        missing=missing,
        sections=list(sections(runs, questions(study.design), _METRICS, sliced_by="fact")),
        sweep={name: value for name, value in sweep(study.design).items() if name in runs},
        notes=list(_notes(study, runs, missing)),
    )


def _arm_result(arm: Arm, run: Run) -> ArmResult:
    result = ArmResult(name=arm.name, title=arm.title, outcomes=run.scores.outcomes)
    if (adapter := read_adapter_manifest(run.adapter_copy)) is None:
        return result
    counts = adapter.counts | {"steps": adapter.kept_step}
    update = {"settings": adapter.settings, "counts": counts, "dropped": adapter.dropped}
    return result.model_copy(update=update)


def _notes(study: Study, runs: Mapping[str, Run], missing: Sequence[str]) -> Iterator[str]:
    if study.benchmark.manifest.synthetic:
        yield "The patients are synthetic."
    if missing:
        yield f"Not done yet: {', '.join(missing)}."
    if any(name.startswith("early") for name in runs):
        early = study.early()
        found = early.validation or {}
        yield (
            f"Early SFT is the adapter after epoch {early.epoch}, which had macro-F1 "
            f"{percent(found.get('macro_f1'))}, HSR {percent(found.get('hsr'))} and TIR "
            f"{percent(found.get('tir'))} on validation."
        )
    yield from _unlike_models(runs)
    for name, run in runs.items():
        if run.scores.outcomes.answered < run.scores.n:
            outcomes = outcomes_in_words(run.scores.outcomes)
            yield f"{name}: {outcomes}. Unanswered items count as wrong, and lower HSR and TIR."
    if any(run.scores.patients < FEW_PATIENTS for run in runs.values()):
        yield f"With fewer than {FEW_PATIENTS} patients, intervals are too narrow."


def _unlike_models(runs: Mapping[str, Run]) -> Iterator[str]:
    """With `--dtype auto`, arms that were done on different devices may differ in precision."""
    for part in ("weights", "dtype", "template"):
        groups = defaultdict(list)
        for name, run in runs.items():
            groups[run.manifest.key.model[part]].append(name)
        if len(groups) > 1:
            listed = " against ".join(", ".join(names) for names in groups.values())
            yield f"The model's {part} changed between arms, which may move scores: {listed}."


def _write(results: StudyResults, study: Study) -> None:
    data, text, page = output_files(study)
    claim_folder(study.out, _manifest(study))
    write_json(data, results)
    with whole_file(text) as partial:
        partial.write_text(markdown(results), encoding="utf-8")
    write_study_page(results, page)

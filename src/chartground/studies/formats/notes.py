"""What a reader of the results must know about what was taught, scored and probed."""

from collections.abc import Iterator

from chartground.evaluation.wording import counted
from chartground.studies.formats.cells import OVERLAPPING, exposure
from chartground.studies.formats.material import Material
from chartground.studies.formats.sampling import untrained_among


def design_notes(material: Material) -> Iterator[str]:
    plan, changed = material.plan, sum(bool(each.old) for each in material.trained)
    topics = counted(len({each.topic for each in material.trained}), "topic")
    yield (
        f"Each format has a budget of {plan.budget:,} {plan.meter.unit} for the same {changed:,} "
        f"changed and {len(material.trained) - changed:,} unchanged vignettes, of {topics}. "
        "Retrieval draws on the changed ones."
    )
    if material.design.benchmark_cells:
        kept, read = len(plan.events.events), len(material.events.events)
        yield f"--benchmark-cells keeps {kept:,} of {read:,} events, to teach or to hold out."
    yield from _cell_notes(material)
    if probe := material.probe:
        seen = len(probe) - len(untrained_among(probe, material.trained))
        near = sum(
            exposure(each.cell or "", material.trained_cells) == OVERLAPPING for each in probe
        )
        shared = sum(each.cell in material.benchmark_cells for each in probe)
        yield (
            f"The probe set is {counted(len(probe), 'vignette')} of the events, and no case of the "
            f"benchmark. {seen:,} were trained on, {near:,} overlap a trained cell, and "
            f"{shared:,} lie in a cell of the benchmark."
        )
    if not material.retention:
        yield "Retention was not measured. Name a benchmark with --retention."


def _cell_notes(material: Material) -> Iterator[str]:
    transfer = material.tests[0]
    if not material.tells_cells_apart:
        lacking = "cases" if material.trained_cells else "events"
        yield f"The {lacking} name no table cells, so trained and held-out ones are not told apart."
        return
    if unnamed := sum(not each.cell for each in material.trained):
        yield (
            f"The cell of {counted(unnamed, 'trained vignette')} is not named, so a cell that "
            "counts as held out may have been taught."
        )
    cells = set(map(transfer.part.kind.cluster, transfer.part.items("test")))
    if any(exposure(cell, material.trained_cells) == OVERLAPPING for cell in cells):
        yield (
            "A cell overlaps a trained one if they share cases, as T1c N0 M0 and T1 N0 M0 do. "
            "It counts as neither trained nor held out."
        )
    if transfer.digest.size < material.benchmark.manifest.counts["test"]:
        yield (
            "--limit draws evenly from trained and other cells, and from changed and other "
            "guidance, so the figures on all items are not those of the whole benchmark."
        )

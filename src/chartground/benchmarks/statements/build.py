"""Building a statement benchmark."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from chartground.benchmarks.folder import (
    Benchmark,
    BenchmarkManifest,
    count_items,
    write_benchmark,
)
from chartground.benchmarks.items import SPLITS, Split
from chartground.benchmarks.splits import Shares, format_ratios, parse_ratios, split_patients
from chartground.benchmarks.statements.association import Association
from chartground.benchmarks.statements.baselines import KNOWLEDGE, graph_for_lookup
from chartground.benchmarks.statements.cohort import Cohort, choose_cohort
from chartground.benchmarks.statements.coverage import Coverage, measure_coverage
from chartground.benchmarks.statements.findings import ChartReader, Findings
from chartground.benchmarks.statements.itemising import make_items
from chartground.benchmarks.statements.labelling import Labeller, Sample
from chartground.benchmarks.statements.sampling import RECIPES, Recipe, draw_samples
from chartground.files.errors import InputError
from chartground.files.folders import check_destination, whole_folder
from chartground.files.progress import log
from chartground.files.provenance import strictest
from chartground.knowledge.folder import write_knowledge_folder
from chartground.knowledge.linking import Linker
from chartground.knowledge.second_opinion import SecondOpinion
from chartground.knowledge.sources import open_knowledge, starter_graph
from chartground.records.hospital import open_hospital
from chartground.records.notes.sections import DEFAULT_SECTIONS, parse_sections

PAPER_ADMISSIONS = 2015


def build_statements(
    records: str | Path,
    out: str | Path,
    *,
    knowledge: str | Path = "starter",
    recipe: Recipe = "balanced",
    ratios: str | Sequence[float] = "80/10/10",
    seed: int = 0,
    unseen_facts: bool = False,
    max_admissions: int = PAPER_ADMISSIONS,
    notes: str | Path | None = None,
    sections: Sequence[str] | None = None,
    ignore_notes: bool = False,
    open_data: bool = False,
    overwrite: bool = False,
) -> Benchmark:
    """Build true or false, supported or unsupported statements about the charts in `records`.

    The arguments are the flags of `chartground build statements`. Bad input raises `InputError`
    and leaves nothing at `out`.
    """
    out, shares = Path(out), parse_ratios(ratios)
    _check_choices(recipe, max_admissions, ignore_notes and bool(notes or sections))
    chosen_sections = parse_sections(sections) if sections else DEFAULT_SECTIONS
    check_destination(out, overwrite=overwrite)

    with open_hospital(records, notes=Path(notes) if notes else None, seed=seed) as hospital:
        if sections and not hospital.has_notes:
            raise InputError(f"--sections needs notes, and {records} has none. Add --notes PATH.")
        used_sections = chosen_sections if hospital.has_notes and not ignore_notes else None
        known = open_knowledge(knowledge)
        linker = Linker(known.graph)
        second = None if knowledge == "starter" else SecondOpinion(known.graph, starter_graph())
        reader = ChartReader(linker, used_sections, second)
        log.info("Reading %s", hospital.source.name)
        cohort = choose_cohort(
            hospital,
            linker,
            reader,
            size=max_admissions,
            one_per_patient=recipe == "paper",
            seed=seed,
        )
        sources = [hospital.source, known.source]
        inputs = hospital.inputs | {
            f"{KNOWLEDGE}/{name}": sha for name, sha in known.inputs.items()
        }
        dropped = hospital.dropped + cohort.dropped + Counter(known.dropped)

    coverage = measure_coverage([stay.admission for stay in cohort.stays], linker)
    labeller = _labeller(cohort, linker, reader, coverage, knowledge)
    log.info("Choosing statements about %d admissions", len(cohort.charts))
    charts = _charts_by_split(cohort.charts, shares, seed)
    samples, passed_over = draw_samples(
        charts, labeller, recipe=recipe, unseen_facts=unseen_facts, seed=seed
    )
    _check_splits(samples, charts, shares)
    items = make_items(samples, labeller)
    counts = count_items(items)
    dropped["admission: no statement fitted it"] = len(cohort.charts) - counts["contexts"]

    manifest = BenchmarkManifest(
        kind="statements",
        sensitivity="open" if open_data else strictest(*(each.sensitivity for each in sources)),
        settings={
            "recipe": recipe,
            "ratios": format_ratios(shares),
            "seed": seed,
            "unseen_facts": unseen_facts,
            "max_admissions": max_admissions,
            "context": "tables" if used_sections is None else "notes",
            "sections": None if used_sections is None else list(used_sections),
            "open_data": open_data,
        },
        inputs=dict(sorted(inputs.items())),
        sources=sources,
        counts=counts,
        dropped=dict(sorted((dropped + passed_over).items())),
        coverage={table: each.model_dump(mode="json") for table, each in coverage.items()},
    )
    interventions = (sample.fact.intervention for split in samples.values() for sample in split)
    with whole_folder(out, overwrite=overwrite) as folder:
        write_benchmark(folder, manifest, items, (chart.context for chart in cohort.charts))
        write_knowledge_folder(folder / KNOWLEDGE, graph_for_lookup(known.graph, interventions))
    return Benchmark(out, manifest)


def _check_choices(recipe: str, max_admissions: int, notes_conflict: bool) -> None:
    if recipe not in RECIPES:
        raise InputError(f"There is no recipe '{recipe}'. Choose {' or '.join(RECIPES)}.")
    if max_admissions < 1:
        raise InputError(f"--max-admissions is {max_admissions}. Give a positive number.")
    if notes_conflict:
        raise InputError("--ignore-notes can't go with --notes or --sections. Leave one out.")


def _labeller(
    cohort: Cohort,
    linker: Linker,
    reader: ChartReader,
    coverage: Mapping[str, Coverage],
    knowledge: str | Path,
) -> Labeller:
    """Stops here if the graph and the records have nothing to say about each other."""
    labeller = Labeller(linker.graph, Association(cohort.stays), reader)
    if any(
        fact.condition in chart.conditions
        for chart in cohort.charts
        for intervention in chart.interventions
        for fact in labeller.true_facts(intervention)
    ):
        return labeller
    mapped = ", ".join(f"{each.mapped} of {each.rows} {name}" for name, each in coverage.items())
    reasons = "; ".join(f"{reason} ({count})" for reason, count in (+cohort.dropped).most_common())
    raise InputError(
        f"The graph '{knowledge}' links nothing in these records: no chart has both ends of a "
        f"treats, prevents or diagnoses edge. It names {mapped}. "
        + (f"Left out: {reasons}. " if reasons else "")
        + "Check the graph's codes, names and edges; see docs/knowledge.md."
    )


def _charts_by_split(
    charts: Sequence[Findings], shares: Shares, seed: int
) -> dict[Split, list[Findings]]:
    assigned = split_patients((chart.patient_id for chart in charts), shares, seed)
    return {split: [c for c in charts if assigned[c.patient_id] == split] for split in SPLITS}


def _check_splits(
    samples: Mapping[Split, Sequence[Sample]],
    charts: Mapping[Split, Sequence[Findings]],
    shares: Shares,
) -> None:
    for split in SPLITS:
        if shares[split] and not samples[split]:
            patients = len({chart.patient_id for chart in charts[split]})
            raise InputError(
                f"Too few patients for --ratios {format_ratios(shares)}: the {patients} in the "
                f"{split} split give no set of four statements, one in each quadrant. Give more "
                "records, a graph that covers more of them, or other --ratios."
            )

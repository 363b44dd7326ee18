"""What every study prints, and the flags that all of them have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chartground.cli.output import print_json, print_table, print_text

if TYPE_CHECKING:
    from chartground.reports.study_results import StudyResults

StudyOut = Annotated[Path, typer.Option(metavar="STUDY", help="The study's folder.")]
Arms = Annotated[
    str, typer.Option(help="The arms to do now, in order, with commas between. * is anything.")
]
TableOnly = Annotated[
    bool, typer.Option("--table-only", help="Only tabulate the arms that are done.")
]
Redo = Annotated[
    bool, typer.Option("--overwrite", help="Do again the arms made with other settings.")
]


def arm_patterns(arms: str, *, table_only: bool) -> list[str]:
    return [] if table_only else [arm.strip() for arm in arms.split(",")]


def show_study(results: "StudyResults", out: Path, *, as_json: bool, sections: int | None) -> None:
    from chartground.studies.folder import output_files

    if as_json:
        print_json(results)
    else:
        _print_results(results, sections)
        print_text("Wrote " + ", ".join(map(str, output_files(results, out))) + ".")
    if any(arm.outcomes.errored for arm in results.arms):
        raise typer.Exit(1)


def _print_results(results: "StudyResults", sections: int | None) -> None:
    from chartground.reports.study_tables import METHOD, diagnostic_tables, heading, tables

    for section in results.sections[:sections]:
        print_text(heading(section))
        for table in tables(results, section):
            print_text(table.title)
            print_table(table.header, table.rows)
    for table in diagnostic_tables(results):
        print_text(table.title)
        print_table(table.header, table.rows)
    for note in (METHOD, *results.notes):
        print_text(note)

"""Files as they really come give the same admissions as clean ones."""

import gzip
from datetime import datetime

import pytest

from chartground.files.tables.database import open_database
from tests.support.hospitals import (
    TABLES,
    cells,
    joined,
    read_everything,
    with_cells,
    write_hospital,
)

TIMES = ("admittime", "dischtime", "edregtime", "starttime", "ordertime", "charttime", "storetime")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read_everything(write_hospital(tmp_path_factory.mktemp("clean")))


def dated(pattern):
    def respell(text):
        return datetime.fromisoformat(text).strftime(pattern)

    return lambda text: with_cells(text, respell, *TIMES, "chartdate")


def shuffled(text):
    header, *rows = cells(text)
    header = [name.upper() for name in header]
    return joined([["Extra", *header[::-1]], *(["x", *row[::-1]] for row in rows[::-1])])


def from_a_dataframe(text):
    numbers = ("subject_id", "hadm_id", "seq_num", "icd_version", "anchor_age", "itemid")
    return with_cells(text, lambda c: f"{c}.0" if c.isdigit() else c, *numbers, "dose_val_rx")


def from_r(text):
    return joined([[cell or "NA" for cell in row] for row in cells(text)], quoting=1)


def from_a_german_spreadsheet(text):
    text = with_cells(text, lambda cell: cell.replace(".", ","), "dose_val_rx", "valuenum")
    header, *rows = cells(dated("%d.%m.%Y %H:%M")(text))
    blank = [""] * len(header)
    table = [["Export für Station 3"], blank, header, blank, *rows, blank]
    return joined(table, delimiter=";").replace("\n", "\r\n").encode("cp1252")


SPELLINGS = {
    "rows and columns in another order": shuffled,
    "dataframe": from_a_dataframe,
    "r": from_r,
    "german spreadsheet": from_a_german_spreadsheet,
    "unicode text": lambda text: joined(cells(text), delimiter="\t").encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "padded": lambda text: with_cells(text, lambda cell: f" {cell} ", *cells(text)[0]),
    "american dates": dated("%m/%d/%Y %I:%M %p"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_respelled_tables_give_the_same_admissions(tmp_path, clean, spelling):
    for name, text in TABLES.items():
        content = SPELLINGS[spelling](text)
        path = tmp_path / f"{name.upper()}.CSV"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert read_everything(tmp_path) == clean


def test_codes_may_have_dots_and_hyphens(tmp_path, clean):
    def dotted(table, at):
        return with_cells(TABLES[table], lambda c: f"{c[:at]}.{c[at:]}".rstrip("."), "icd_code")

    write_hospital(
        tmp_path,
        diagnoses_icd=dotted("diagnoses_icd", 3),
        procedures_icd=TABLES["procedures_icd"].replace("0389", "03.89"),
        prescriptions=TABLES["prescriptions"].replace("00409733201", "0409-7332-01"),
    )
    assert read_everything(tmp_path) == clean


def test_typed_parquet_gives_the_same_admissions(tmp_path, clean):
    with open_database() as database:
        for path in list(write_hospital(tmp_path).rglob("*.csv")):
            paths = {"csv": str(path), "to": str(path.with_suffix(".parquet"))}
            database.query("COPY (FROM read_csv($csv)) TO $to (FORMAT parquet)", paths)
            path.unlink()
    assert read_everything(tmp_path) == clean


def test_hosp_itself_finds_the_notes_beside_it(tmp_path, clean):
    assert read_everything(write_hospital(tmp_path / "Bob's [new] *") / "hosp") == clean


def test_physionets_nested_download_and_notes_kept_elsewhere(tmp_path, clean):
    files = tmp_path / "physionet.org" / "files"
    release, notes = write_hospital(files / "mimiciv" / "3.1"), files / "mimic-iv-note" / "2.2"
    notes.mkdir(parents=True)
    (release / "note").rename(notes / "note")
    assert read_everything(tmp_path) == clean
    assert read_everything(release) == read_everything(release / "hosp") == clean
    assert read_everything(release, notes.parent) == clean
    assert read_everything(release, notes / "note" / "discharge.csv") == clean

"""The .dic file of a SEER*Stat export: the names of its columns, and the labels of its codes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from chartground.files.errors import InputError
from chartground.files.tables.layout import Layout, column_name
from chartground.files.tables.rows import Row, delimited_rows
from chartground.files.tables.text import open_lines, whole_file_encoding

_DELIMITERS = {"tab": "\t", "comma": ",", "semi-colon": ";", "semicolon": ";", "space": " "}
_DATA_SUFFIXES = (".txt", ".csv", ".tsv", ".gz", ".txt.gz", ".csv.gz")


@dataclass(frozen=True)
class Dictionary:
    path: Path
    layout: Layout
    # For an export in numeric format: each column's labels, by code.
    labels: dict[str, dict[str, str]]

    def rows(self, data: Path, wanted: list[str]) -> Iterator[Row]:
        for row in delimited_rows(data, whole_file_encoding(data), self.layout, wanted, ()):
            yield Row(row.line, {name: self._label(name, row[name]) for name in wanted})

    def _label(self, name: str, cell: str) -> str:
        return self.labels.get(name, {}).get(_code(cell), cell)


def dictionary_of(data: Path) -> Path | None:
    stem = re.sub(r"(?:\.(?:txt|csv|tsv))?(?:\.gz)?$", "", data.name, flags=re.IGNORECASE)
    beside = (data.with_name(stem + suffix) for suffix in (".dic", ".DIC"))
    return next((path for path in beside if path.is_file()), None)


def data_of(dictionary: Path) -> Path:
    for suffix in _DATA_SUFFIXES:
        if (path := dictionary.with_suffix(suffix)).is_file():
            return path
    raise InputError(
        f"{dictionary} is a dictionary, and there is no {dictionary.with_suffix('.txt').name} "
        "beside it. Give the export and its .dic the same name."
    )


def read_dictionary(path: Path) -> Dictionary:
    sections = _sections(path)
    options = {
        key.lower(): text.lower() for key, text in sections.get("export options", {}).items()
    }
    variables = {
        int(named[1]): name
        for title, entries in sections.items()
        if title.endswith("variables")
        for key, name in entries.items()
        if (named := re.fullmatch(r"Var(\d+)Name", key, re.IGNORECASE))
    }
    names = [variables[number] for number in sorted(variables)]
    delimiter = _DELIMITERS.get(options.get("field delimiter", "tab"))
    if not names or not delimiter:
        raise InputError(
            f"{path} lacks its Var1Name= lines, or has an unknown Field delimiter. "
            "Export it again from SEER*Stat, or move it away if the data has a header."
        )
    header_lines = int(options.get("variable names included") == "true")
    layout = Layout(delimiter, tuple(map(column_name, names)), header_lines)
    if "label" in options.get("variable format", "numeric"):
        return Dictionary(path, layout, {})
    formats = {column_name(name): sections.get(f"format={name.lower()}", {}) for name in names}
    labels = {
        name: {_code(code): label.strip('"').strip() for code, label in entries.items()}
        for name, entries in formats.items()
    }
    return Dictionary(path, layout, labels)


def _code(text: str) -> str:
    return text.lstrip("0") or text[:1]


def _sections(path: Path) -> dict[str, dict[str, str]]:
    """Not configparser, which stops at the free text that some sections hold."""
    sections: dict[str, dict[str, str]] = {}
    entries: dict[str, str] = {}
    with open_lines(path, whole_file_encoding(path)) as lines:
        for line in map(str.strip, lines):
            lines.start_row()
            if line.startswith("[") and line.endswith("]"):
                entries = sections.setdefault(line[1:-1].lower(), {})
            elif "=" in line:
                key, _, value = line.partition("=")
                entries[key.strip()] = value.strip()
    return sections

"""A folder that one long command fills step by step, and that the same command resumes."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, JsonValue

from chartground.files.errors import InputError
from chartground.files.folders import MANIFEST
from chartground.files.stored import read_manifest, write_json
from chartground.models.processes import process_count

FORMAT_VERSION = 1


class StudyManifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    folder: Literal["study"] = "study"
    study: str
    # What every step shares, by the name that the user knows it by.
    settings: dict[str, JsonValue]


def check_folder(out: Path, wanted: StudyManifest, *, may_hold: tuple[str, ...] = ()) -> None:
    """Refuse a folder that holds other work. A new one may already have `may_hold` in it."""
    if process_count() > 1:
        raise InputError(
            "This command does not run under `accelerate launch`. Start it by itself instead."
        )
    if (out / MANIFEST).is_file():
        found = read_manifest(out, StudyManifest, what="a study's folder", version=FORMAT_VERSION)
        changed = [
            name for name, value in wanted.settings.items() if found.settings.get(name) != value
        ]
        if found.study != wanted.study or changed:
            other = changed[0] if found.study == wanted.study else "command"
            raise InputError(f"{out} was begun with another {other}. Choose another --out.")
    elif out.exists() and (not out.is_dir() or _visible(out) - {MANIFEST, *may_hold}):
        raise InputError(f"{out} already holds something else. Choose another --out.")


def claim_folder(out: Path, manifest: StudyManifest) -> None:
    if not (out / MANIFEST).is_file():
        write_json(out / MANIFEST, manifest)


def _visible(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}

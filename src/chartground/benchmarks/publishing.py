"""The last step of every build and import."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from chartground.benchmarks.folder import Benchmark, BenchmarkManifest, count_items, write_benchmark
from chartground.benchmarks.items import Context, Item, Split
from chartground.files.folders import whole_folder


def publish_benchmark(
    out: Path,
    manifest: BenchmarkManifest,
    splits: Mapping[Split, Sequence[Item]],
    contexts: Iterable[Context],
    *,
    overwrite: bool,
    add_files: Callable[[Path], None] | None = None,
) -> Benchmark:
    """Write the folder whole, with the manifest's `counts` filled in and its `dropped` tidied."""
    dropped = {reason: count for reason, count in sorted(manifest.dropped.items()) if count}
    manifest = manifest.model_copy(update={"counts": count_items(splits), "dropped": dropped})
    with whole_folder(out, overwrite=overwrite) as folder:
        write_benchmark(folder, manifest, splits, contexts)
        if add_files:
            add_files(folder)
    return Benchmark(out, manifest)


def command_line(*words: str | Path, **flags: object) -> list[str]:
    """A manifest's `command`. None and False are left out, and a list repeats its flag."""
    command = [str(word) for word in words]
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None and each is not False:
                command += [flag] if each is True else [flag, str(each)]
    return command


def folder_argument(value: str | Path) -> str:
    """A Path is always a folder, even one called `sample`, and must stay one in a command."""
    is_bare = isinstance(value, Path) and not value.is_absolute()
    return f"./{value}" if is_bare else str(value)

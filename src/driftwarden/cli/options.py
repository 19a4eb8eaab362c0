"""The options that several commands share, and those that override a setting."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings, read_settings

_OVERRIDE = "set:"


def load_settings(args: argparse.Namespace) -> Settings:
    overrides = {
        name.removeprefix(_OVERRIDE): value
        for name, value in vars(args).items()
        if name.startswith(_OVERRIDE) and value is not None
    }
    return read_settings(getattr(args, "config", None), overrides)


def add_setting(parser: Any, option: str, key: str, metavar: str | None, help: str, **more: Any) -> None:
    """An option, of a parser or a group, that overrides the setting with this dotted key."""
    parser.add_argument(option, dest=_OVERRIDE + key, metavar=metavar, help=help, **more)


def protect_inputs(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
    """Refuses to write over an input or another output, under any of its names."""
    taken = {_identity(path): f"the input {path}" for path in inputs if path}
    for path in outputs:
        if (identity := _identity(path)) in taken:
            raise UserError(f"writing {path} would overwrite {taken[identity]}: choose another name")
        taken[identity] = f"the output {path}"


def _identity(path: Path) -> object:
    path = path.resolve()
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings, in TOML")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, "--model", "model", "MODEL", "a fault model from `train`", type=Path)
    add_baseline_options(
        parser, "what counts as healthy (default: the model's healthy rows, or else 500 rows)"
    )


def add_baseline_options(parser: argparse.ArgumentParser, purpose: str) -> None:
    def names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",") if name.strip()]

    forms = "each asset's first N rows, a duration such as 30d, or START..END, which can be repeated"
    add_setting(parser, "--baseline", "drift.baseline", "N", f"{purpose}: {forms}", action="append")
    meaning = "a time that does not count as healthy; can be repeated"
    add_setting(parser, "--exclude", "drift.exclude", "START..END", meaning, action="append")
    meaning = "tags that explain the others and never alert, such as load and ambient temperature"
    add_setting(parser, "--conditions", "drift.conditions", "A,B", meaning, action="extend", type=names)


def add_kafka_options(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, "--brokers", "kafka.brokers", "B", "host:port,... (default: 127.0.0.1:9092)")
    add_setting(parser, "--namespace", "kafka.namespace", "NS", "topic prefix (default: driftwarden)")


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """The recordings that `run`, `train` and `replay` read."""
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="exports or recordings")
    parser.add_argument(
        "--labels", type=Path, metavar="FILE", help="a class for each time range, or for each whole file"
    )
    add_config_option(parser)
    add_file_options(parser)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading files", "Most files need none of these. `inspect` shows how one is read."
    )

    def option(name: str, metavar: str | None, help: str, key: str = "", **more: Any) -> None:
        add_setting(group, f"--{name}", f"files.{key or name.replace('-', '_')}", metavar, help, **more)

    option("period", "DURATION", "between the rows of a table without times (default: 1s)")
    option("zone", "ZONE", "of times that give none, such as Europe/Berlin (default: UTC)")
    option("day-first", None, "01/02/2024 is 1 February", action="store_const", const=True)
    option("month-first", None, "01/02/2024 is 2 January", "day_first", action="store_const", const=False)
    option("time-format", "FORMAT", "such as '%%y-%%m-%%d %%H:%%M', or s, ms, us, ns or excel")
    option("decimal", "MARK", "the decimal mark: . or ,")
    option("separator", "CHARACTER", "between cells", type=lambda text: text.replace("\\t", "\t"))
    option("encoding", "NAME", "of text that is not UTF-8, UTF-16 or Windows-1252")
    option("sheet", "NAME", "of a workbook (default: the largest)")
    option("transposed", "PATTERN", "files of this name have a line for each tag", action="append")
    option("asset", "NAME", "of all files without an asset column (default: each file's name)")
    for role in ("time", "asset", "tag", "value", "quality", "label"):
        option(f"{role}-column", "NAME", f"the column that holds the {role}")
    option("good-quality", "CODE", "a quality code that means good; all others are bad", action="append")
    option("rate", "HZ", "samples per second of a .mat file", type=float)
    option(
        "channel", "PATTERN", "read only these channels of a WAV or .mat file", "channels", action="append"
    )

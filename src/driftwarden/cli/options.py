"""The options that several commands share. One with `dest="set:kafka.brokers"` overrides that setting."""

import argparse
from pathlib import Path
from typing import Any

from driftwarden.pipeline.settings import Settings, read_settings

_OVERRIDE = "set:"


def load_settings(args: argparse.Namespace) -> Settings:
    overrides = {
        name.removeprefix(_OVERRIDE): value
        for name, value in vars(args).items()
        if name.startswith(_OVERRIDE) and value is not None
    }
    return read_settings(getattr(args, "config", None), overrides)


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings, in TOML")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", dest="set:model", type=Path, metavar="MODEL", help="a fault model from `train`"
    )
    parser.add_argument(
        "--baseline",
        dest="set:drift.baseline",
        metavar="N",
        help="what counts as healthy: each asset's first N rows, a duration such as 30d, or START..END "
        "(default: the model's healthy rows, or else 500 rows)",
    )
    add_conditions_option(parser)


def add_conditions_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--conditions",
        dest="set:drift.conditions",
        action="extend",
        type=lambda text: [name.strip() for name in text.split(",") if name.strip()],
        metavar="A,B",
        help="tags that explain the others and never alert, such as load and ambient temperature",
    )


def add_kafka_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--brokers", dest="set:kafka.brokers", metavar="B", help="host:port,... (default: 127.0.0.1:9092)"
    )
    parser.add_argument(
        "--namespace", dest="set:kafka.namespace", metavar="NS", help="topic prefix (default: driftwarden)"
    )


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

    def option(name: str, help: str, key: str = "", **more: Any) -> None:
        group.add_argument(f"--{name}", dest=f"set:files.{key or name.replace('-', '_')}", help=help, **more)

    option("period", "between the rows of a table without times (default: 1s)", metavar="DURATION")
    option("zone", "of times that give none, such as Europe/Berlin (default: UTC)", metavar="ZONE")
    option("day-first", "01/02/2024 is 1 February", action="store_const", const=True)
    option("month-first", "01/02/2024 is 2 January", "day_first", action="store_const", const=False)
    option("time-format", "such as '%%y-%%m-%%d %%H:%%M', or s, ms, us, ns or excel", metavar="FORMAT")
    option("decimal", "the decimal mark: . or ,", metavar="MARK")
    option("separator", "between cells", metavar="CHARACTER", type=lambda text: text.replace("\\t", "\t"))
    option("encoding", "of text that is not UTF-8, UTF-16 or Windows-1252", metavar="NAME")
    option("sheet", "of a workbook (default: the largest)", metavar="NAME")
    option("transposed", "files of this name have a line for each tag", metavar="PATTERN", action="append")
    option("asset", "of all files without an asset column (default: each file's name)", metavar="NAME")
    for role in ("time", "asset", "tag", "value", "quality", "label"):
        option(f"{role}-column", f"the column that holds the {role}", metavar="NAME")
    option(
        "good-quality", "a quality code that means good; all others are bad", metavar="CODE", action="append"
    )
    option("rate", "samples per second of a .mat file", metavar="HZ", type=float)
    option(
        "channel",
        "read only these channels of a WAV or .mat file",
        "channels",
        metavar="PATTERN",
        action="append",
    )

"""The manual's examples run, and its reference matches the code."""

import re
import tomllib
from pathlib import Path

import msgspec.inspect
import pytest

from driftwarden.cli import COMMANDS
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.pipeline.settings import Settings, convert, settings_from
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.simulators.scenario import Scenario

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
}
PAGES_OF_TABLES = {
    "diagnosis": ["diagnosis.md"],
    "vibration": ["vibration.md"],
    "files": ["files.md"],
    "ingest": ["gateways.md"],
    "kafka": ["operations.md", "security.md", "gateways.md"],
    "worker": ["operations.md"],
    "bridges": ["scada.md"],
}


def blocks(language):
    return [
        pytest.param(block, id=f"{name}-{number}")
        for name, text in sorted(PAGES.items())
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M))
    ]


def keys(info):
    for field in getattr(info, "fields", ()):
        yield field.name
        yield from keys(field.type)
    for inner in getattr(info, "types", ()) or [getattr(info, name, None) for name in ("item_type", "type")]:
        yield from keys(inner) if inner else ()


def named(*pages):
    """Every word that stands in backticks."""
    return {
        word
        for page in pages
        for code in re.findall(r"`([^`\n]+)`", PAGES[page])
        for word in re.findall(r"\w+", code)
    }


@pytest.mark.parametrize("block", blocks("python"))
def test_a_python_example_runs(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(block, {})


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_toml_example_is_valid(block):
    table = tomllib.loads(block)
    assert convert(table, Scenario) if "machines" in table else settings_from(table)


@pytest.mark.parametrize("table", msgspec.inspect.type_info(Settings).fields, ids=lambda field: field.name)
def test_every_setting_is_documented(table):
    assert table.name in named("reference.md")
    assert set(keys(table.type)) <= named(*PAGES_OF_TABLES.get(table.name, ["reference.md"]))


def test_every_command_topic_and_field_is_in_the_reference():
    fields = {
        name for kind in (Alert, Diagnosis, Status, Reject) for name in keys(msgspec.inspect.type_info(kind))
    }
    assert {*COMMANDS, *fields} <= named("reference.md")
    assert set(re.findall(r"`(NS\.[\w.-]+)`", PAGES["reference.md"])) == set(Topics("NS").all)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    folder = ROOT if name == "README.md" else ROOT / "docs"
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[name])
    assert [target for target in targets if not (folder / target).exists()] == []

"""The deployment files name only commands, settings and metrics that exist."""

import re
import shlex
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from driftwarden.cli import main
from driftwarden.pipeline.settings import settings_from

ROOT = Path(__file__).parents[1]
COMPOSE = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
SETTINGS, DEPLOYMENT, _ = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
UNIT = (ROOT / "deploy/driftwarden.service").read_text()


@pytest.mark.parametrize(
    "words",
    [
        COMPOSE["services"]["worker"]["command"],
        COMPOSE["services"]["simulator"]["command"],
        DEPLOYMENT["spec"]["template"]["spec"]["containers"][0]["args"],
        shlex.split(re.search("ExecStart=(.*)", UNIT)[1])[1:],
    ],
)
def test_a_command_is_understood(words, monkeypatch):
    calls = []
    monkeypatch.setattr(import_module(f"driftwarden.cli.{words[0]}"), "main", calls.append)
    main(words)
    assert len(calls) == 1


def test_the_clusters_settings_are_valid_and_encrypted():
    assert settings_from(tomllib.loads(SETTINGS["data"]["driftwarden.toml"])).kafka.protocol == "SASL_SSL"


def test_the_rules_use_documented_metrics():
    used = set(re.findall(r"driftwarden_(\w+)", (ROOT / "deploy/prometheus-rules.yml").read_text()))
    assert used and used <= set(re.findall(r"`(\w+)", (ROOT / "docs/operations.md").read_text()))

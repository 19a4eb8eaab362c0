import argparse
from pathlib import Path

import pytest

from driftwarden.cli.options import add_config_option, add_model_options, load_settings
from driftwarden.errors import UserError
from driftwarden.schemas.times import DAY, MINUTE


def load(folder, text, *words):
    (folder / "settings.toml").write_text(text, encoding="utf-8-sig")
    parser = argparse.ArgumentParser()
    add_config_option(parser)
    add_model_options(parser)
    return load_settings(parser.parse_args(["--config", str(folder / "settings.toml"), *words]))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[drift]\nbaseline = 'soon'", "drift.baseline"),
        ("[rows]\nperiode = '1s'", "rows.*periode"),
        ("[severity]\ndrift = 5000", "severity.drift"),
        ("[rows]\noff = {tag = 'speed'}", "rows.off.*below"),
        ("[[assets]]\nmatch = 'a'\nrows.period = 3", r"assets\[0\].rows.period"),
        ("[[assets]]\nmodel = 'a'", r"assets\[0\].*match"),
        ("[kafka]\nkey_file = 'a'", "kafka: `key_file` needs"),
        ("[kafka.registry]\nurl = 'https://a'\ntls = false", "kafka.registry: `tls` has no meaning"),
        ("[bridges.mqtt]\ntls = false\nca_file = 'a'", "bridges.mqtt: certificates are given"),
        ("[bridges.opcua]\nca_file = 'a'", "bridges.opcua: `ca_file` has no meaning"),
        ("[drift", "not valid TOML"),
    ],
)
def test_an_error_names_the_key(tmp_path, text, named):
    with pytest.raises(UserError, match=named):
        load(tmp_path, text)


def test_an_entry_for_some_assets_changes_only_its_own_keys(tmp_path):
    text = "[rows]\nperiod = '3min'\n[[assets]]\nmatch = 'pump-*'\nrows.silence = '1d'"
    settings = load(tmp_path, text)
    assert (settings.for_asset("pump-7").rows.period, settings.for_asset("pump-7").rows.silence) == (
        3 * MINUTE,
        DAY,
    )
    assert settings.for_asset("fan").rows.silence is None


def test_options_override_the_file_and_keep_their_own_folder(tmp_path):
    text = "model = 'pump.model'\n[drift]\nbaseline = 100"
    assert load(tmp_path, text).model == tmp_path / "pump.model"
    settings = load(tmp_path, text, "--baseline", "2d", "--model", "other.model")
    assert (settings.drift.baseline.duration, settings.model) == (2 * DAY, Path("other.model").absolute())

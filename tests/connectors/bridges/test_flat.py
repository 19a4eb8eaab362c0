from typing import get_args
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.cli.lines import describe
from driftwarden.connectors.bridges.feed import Present
from driftwarden.connectors.bridges.flat import STATE_CODES, flat_alert, flat_status, one_level
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import settings_from
from driftwarden.report.staleness import STALE_AFTER, is_stale, supersedes
from driftwarden.schemas.outputs import Health, Reject
from tests.outputs import alert, diagnosis, status

NAMES = st.text(st.characters(codec="utf-8") | st.sampled_from("/+#%2F\0\x1b\n\x9b\u202e"), min_size=1)


@given(NAMES)
def test_a_name_stays_one_level_and_can_be_read_back(name):
    level = one_level(name)
    assert level.isprintable() and not set(level) & set("/+#")
    assert unquote(level) == name


@given(NAMES)
def test_a_name_cannot_steer_a_terminal(name):
    records = (
        alert("a", name, message=name),
        status(name),
        diagnosis(0, (name,)),
        Reject(name, name, excerpt=name),
    )
    assert all(describe(record).isprintable() for record in records)


def test_flat_records_have_the_same_keys_every_time_and_nothing_nested():
    usual, outage = (
        flat_alert(alert("a"), False),
        flat_alert(alert("b", "*", tags=[], assets=["x", "y"]), False),
    )
    assert list(usual) == list(outage)
    assert (usual["tag1_name"], usual["tag1_value"], usual["tag2_name"], outage["assets"]) == (
        "flow",
        2.5,
        None,
        "x, y",
    )
    for flat in (usual, outage, flat_status(Present(status(), False, False))):
        assert not any(isinstance(value, list | dict | tuple) for value in flat.values())
    assert set(STATE_CODES) == {"stale", *get_args(Health)}


def test_staleness():
    assert [is_stale(status(age=age), STALE_AFTER) for age in (-600, 0, 60, 600)] == [
        True,
        False,
        False,
        True,
    ]
    assert is_stale(status(heartbeat=None), STALE_AFTER)
    assert not supersedes(status(age=30), status(), STALE_AFTER)
    assert supersedes(status(), status(age=-86_400), STALE_AFTER)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"opcua": {"host": "0.0.0.0"}}, "beyond loopback"),
        ({"opcua": {"host": "plant.example", "certificate_file": "c", "key_file": "k"}}, "beyond loopback"),
        ({"opcua": {"username": "scada"}}, "protect the password"),
        ({"mqtt": {"prefix": "plant/#"}}, "prefix"),
        ({"mqtt": {"host": "plant.example:1883"}}, "no scheme or port"),
        ({"mqtt": {"password": "typed here"}}, "unknown field"),
    ],
)
def test_unsafe_or_mistaken_settings_are_refused(table, words):
    with pytest.raises(UserError, match=words):
        settings_from({"bridges": table})


def test_a_login_turns_tls_on():
    assert settings_from({"bridges": {"mqtt": {"username": "bridge"}}}).bridges.mqtt.uses_tls

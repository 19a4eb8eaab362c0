"""What the driver takes for granted in Faust and aiokafka. A renamed method would no longer be overridden."""

import ast
import asyncio
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.group_coordinator import GroupCoordinator
from faust.types.settings import Settings

from driftwarden.agents import driver
from driftwarden.agents.app import build_app
from driftwarden.agents.driver import app, consumer, fetching, member
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.pipeline.worker_settings import WorkerSettings

OVERRIDDEN = {
    app.App: {"logger", "on_first_start", "_crash"},
    app.Deliveries: {"loads_value"},
    app.Producer: {"logger", "_settings_extra"},
    app.Table: {"logger", "on_key_set", "on_key_del", "persisted_offset"},
    app.Transport: {"Consumer", "Producer"},
    consumer.Consumer: {"logger", "_new_consumer_thread", "getmany", "on_task_error"}
    | {"perform_seek", "seek_wait", "verify_event_path"},
    consumer.Thread: {"logger", "_create_worker_consumer", "on_partitions_assigned"},
    fetching.Records: {"_consumer_record"},
    member.Member: set(),
}
PRIVATE = {"_client", "_coordinator", "_do_commit_offsets"}
"""Those that are used, and not overridden."""


def in_loop(work):
    async def run():
        return work()

    return asyncio.run(run())


def built():
    return build_app(KafkaSettings("127.0.0.1:1", "plant"), WorkerSettings(), ["plant.sensors"], None)


def written_in(kind):
    body = ast.parse(inspect.getsource(kind)).body[0].body
    names = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    return names | {node.targets[0].id for node in body if isinstance(node, ast.Assign)}


@pytest.mark.parametrize("kind", OVERRIDDEN, ids=lambda kind: kind.__name__)
def test_exactly_these_names_are_overridden(kind):
    assert {name for name in written_in(kind) - {"__init__"} if hasattr(kind.__base__, name)} == OVERRIDDEN[
        kind
    ]


def test_the_private_names_exist():
    assert {"_client", "_coordinator"} <= in_loop(lambda: vars(AIOKafkaConsumer())).keys()
    assert list(inspect.signature(GroupCoordinator._do_commit_offsets).parameters)[1:] == [
        "assignment",
        "offsets",
    ]


def test_no_other_private_name_is_used():
    used = set()
    for path in Path(driver.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        attributes = [
            node for node in nodes if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr)
        ]
        own = {getattr(node, "name", None) for node in nodes}
        own |= {
            node.attr
            for node in attributes
            if ast.unparse(node.value) == "self" and type(node.ctx) is ast.Store
        }
        used |= {node.attr for node in attributes} - own
    assert used == PRIVATE


def test_aiokafka_is_left_as_it_is_for_other_users():
    assert fetching.PartitionRecords._consumer_record.__module__ == "aiokafka.consumer.fetcher"


def test_three_agents_are_three_functions():
    functions = in_loop(lambda: {name: agent.fun.__name__ for name, agent in built().agents.items()})
    assert functions == {"ingest": "ingest", "cdmp": "cdmp", "cp-kernn": "cp_kernn"}


def test_a_table_is_for_reading():
    def use():
        table = built().tables["plant.internal.drift-state"]
        table.show({"pump": "its state"})
        assert (table["pump"], table.get("fan"), list(table)) == ("its state", None, ["pump"])
        for change in (lambda: table.update({"pump": 1}), lambda: table.pop("pump"), table.clear):
            with pytest.raises(TypeError, match="read-only"):
                change()

    in_loop(use)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_no_variable_of_the_environment_changes_a_setting_of_faust(monkeypatch):
    variables = {name: one.env_name for name, one in Settings.SETTINGS.items() if one.env_name}

    def values():
        conf = built().conf
        return {name: getattr(conf, name) for name in variables}

    clean = in_loop(values)
    for variable in variables.values():
        monkeypatch.setenv(variable, "nonsense")
    assert {"BROKER_URL", "WEB_PORT"} <= set(variables.values())
    assert in_loop(values) == clean


def test_no_variable_of_the_environment_breaks_the_import_of_faust():
    names = ["FAUST_WEB_PORT", "F_CONSOLE_PORT", "F_BLOCKING_TIMEOUT", "F_LOOP", "F_STRICT", "NO_CYTHON"]
    program = """if True:
        import asyncio, os
        from driftwarden.agents.driver import App
        from driftwarden.pipeline.worker_settings import WorkerSettings
        from driftwarden.connectors.kafka.settings import KafkaSettings
        import faust.streams

        async def main():
            app = App(KafkaSettings(), WorkerSettings(), None)
            print(app.fixups, faust.streams.NO_CYTHON, os.environ["F_LOOP"])
        asyncio.run(main())
    """
    env = os.environ | dict.fromkeys([*names, "DJANGO_SETTINGS_MODULE"], "nonsense")
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.stdout == "[] False nonsense\n", done.stderr

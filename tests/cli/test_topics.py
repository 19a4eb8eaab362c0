import shlex

import pytest

from driftwarden.cli import main
from driftwarden.connectors.kafka.topics import Topics


def test_the_commands_cover_every_topic_and_keep_names_as_text(tmp_path, capsys):
    config = tmp_path / "settings.toml"
    config.write_text(
        'kafka.username = "a b; c"\n[[ingest.gateways]]\ntopic = "telegraf"\nformat = "influx"\n'
    )
    main(["topics", "--namespace", "plant", "--partitions", "5", "--config", str(config)])
    commands = [words for line in capsys.readouterr().out.splitlines() if (words := shlex.split(line, True))]
    created = {words[words.index("--topic") + 1]: words for words in commands if "--create" in words}
    assert tuple(created) == Topics("plant").all
    assert {"5", "--config=cleanup.policy=compact"} <= set(created["plant.internal.drift-state"])
    assert any({"User:a b; c", "--operation=Read", "--topic=telegraf"} <= set(words) for words in commands)
    assert not any("--operation=Create" in words for words in commands)


@pytest.mark.parametrize(
    ("option", "value"), [("--namespace", "a b"), ("--brokers", "kafka://host:9092"), ("--partitions", "0")]
)
def test_a_bad_option_is_named(option, value):
    with pytest.raises(SystemExit, match=option.lstrip("-")):
        main(["topics", option, value])

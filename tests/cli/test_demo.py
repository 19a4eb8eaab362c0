import json

from driftwarden.cli import main


def test_the_demo_finds_and_names_what_it_injected(tmp_path, capsys):
    main(["demo", "--out", str(tmp_path)])
    alerts = [json.loads(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()]
    for event in map(json.loads, (tmp_path / "truth.jsonl").read_text().splitlines()):
        during = [
            a for a in alerts if a["asset"] == event["asset"] and event["start"] <= a["time"] <= event["end"]
        ]
        assert [a["drift_type"] for a in during if a["kind"] == "drift"][-1] == event["drift_type"]
        if event["asset"] == "compressor":
            assert during[0] == next(a for a in alerts if a["asset"] == "compressor")
            assert [tag["name"] for tag in during[-1]["tags"]] == ["bearing_degc"]
            assert "expected" in during[0]["message"]
        else:
            assert event["label"] in [a["fault"] for a in during]
    assert "plant-3: nothing injected, no alert" in capsys.readouterr().out

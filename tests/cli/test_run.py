import json

import numpy as np
import pandas as pd
import pytest

from driftwarden.cli import main
from driftwarden.pipeline.models import load_model
from driftwarden.pipeline.run import run_pipeline
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Label
from tests.stages.streams import noise, pieces, settings, wide


def export(path, values, **columns):
    frame = pd.DataFrame(values, columns=["flow", "pressure", "current", "heat"])
    frame.insert(0, "time", pd.date_range("2025-03-01", periods=len(frame), freq="min"))
    frame.assign(**columns).to_csv(path, index=False)
    return str(path)


def leaking(seed, start=1000, end=1500):
    values = noise(2000, seed=seed)
    values[start:end, 1] -= 8
    return values


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_an_export_gives_alerts_and_a_report(tmp_path, capsys):
    main(["run", export(tmp_path / "pump-7.csv", leaking(0)), "--out", str(tmp_path)])
    raised, *_, cleared = lines(tmp_path / "alerts.jsonl")
    assert (raised["asset"], raised["kind"], raised["tags"][0]["name"]) == ("pump-7", "drift", "pressure")
    assert "2025-03-01T16:40:00Z" <= raised["time"] < "2025-03-01T17:00:00Z"
    assert cleared["reason"] == "returned"
    assert "pump-7: 2,000 rows, 1 episode; ends as healthy" in capsys.readouterr().out
    assert "pump-7" in (tmp_path / "report.html").read_text()


def test_work_orders_train_a_model_that_names_the_fault_in_a_new_run(tmp_path, capsys):
    orders = tmp_path / "orders.csv"
    orders.write_text(
        "work order,start,end,label\n"
        "1,2025-03-01 16:40,2025-03-02 00:59,leak\n"
        "2,2025-03-02 00:50,2025-03-02 00:59,clog\n"
        "3,2024-03-01 16:40,2024-03-02 00:59,leak\n"
    )
    model = str(tmp_path / "pump.model")
    main(
        [
            "train",
            export(tmp_path / "a.csv", leaking(0)),
            "--labels",
            str(orders),
            "--baseline",
            "900",
            "--out",
            model,
        ]
    )
    printed = capsys.readouterr()
    assert "labels 1 and 2 disagree" in printed.err
    assert "label 3 matches nothing" in printed.err
    assert "coverage" in printed.out

    main(["run", export(tmp_path / "b.csv", leaking(1, 200, 2000)), "--model", model, "--out", str(tmp_path)])
    raised = [alert for alert in lines(tmp_path / "alerts.jsonl") if alert["state"] == "raised"]
    assert {(alert["kind"], alert["fault"]) for alert in raised} == {("drift", None), ("fault", "leak")}
    assert lines(tmp_path / "status.jsonl")[0]["fault"] == "leak"


def test_a_labelled_file_prints_the_running_accuracy(tmp_path, capsys):
    labels = np.where((np.arange(2000) >= 1000) & (np.arange(2000) < 1500), "leak", "normal")
    main(["run", export(tmp_path / "a.csv", leaking(0), label=labels), "--out", str(tmp_path)])
    assert "running accuracy" in capsys.readouterr().out
    assert lines(tmp_path / "status.jsonl")[0]["accuracy"] > 0.9


def test_training_without_labels_says_where_they_go(tmp_path):
    with pytest.raises(SystemExit, match="--labels"):
        main(["train", export(tmp_path / "a.csv", noise(100)), "--out", str(tmp_path / "model")])


def test_a_damaged_model_is_named(tmp_path):
    (tmp_path / "pump.model").write_bytes(b"DRFTWRDN and then something else entirely")
    with pytest.raises(SystemExit, match=r"pump\.model: .*damaged"):
        main(
            [
                "run",
                export(tmp_path / "a.csv", noise(100)),
                "--model",
                str(tmp_path / "pump.model"),
                "--out",
                str(tmp_path),
            ]
        )


def test_the_number_of_cores_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("driftwarden.pipeline.lanes.THREAD_ASSETS", 3)
    options = settings(drift={"baseline": "10min"}, assets=[{"match": "*-4", "severity": {"drift": 700}}])
    for cores in (1, 2):
        streams = [pieces(wide(leaking(seed), asset=f"pump-{seed}"), [700, 1200]) for seed in range(10)]
        records = [block for turn in zip(*streams, strict=True) for block in (*turn, Reject("a bad line"))]
        run_pipeline([Label("pump-9", "wo-1", None), *records], options, tmp_path / str(cores), cores=cores)
    for name in ("alerts.jsonl", "status.jsonl", "rejects.jsonl", "report.html"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes() != b""


def test_a_run_that_fails_leaves_the_earlier_results_whole(tmp_path):
    out = tmp_path / "out"
    main(["run", export(tmp_path / "a.csv", leaking(0)), "--out", str(out)])
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(SystemExit):
        main(["run", str(tmp_path / "mistyped.csv"), "--out", str(out)])
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_a_model_does_not_learn_the_classes_from_running_hours(tmp_path):
    labels = np.where(np.arange(2000) >= 1000, "leak", "normal")
    path = export(tmp_path / "a.csv", leaking(0, end=2000), label=labels, runtime=np.arange(2000) // 60)
    main(["train", path, "--out", str(tmp_path / "model")])
    assert set(load_model(tmp_path / "model").tags) == {"flow", "pressure", "current", "heat"}


@pytest.mark.parametrize("command", ["run", "train"])
def test_a_run_and_training_refuse_the_same_input_in_the_same_words(command, tmp_path, capsys):
    labels = np.where(np.arange(2000) >= 1000, "leak", "normal")
    good = export(tmp_path / "a.csv", leaking(0, end=2000), label=labels)
    reserved = export(tmp_path / "b.csv", noise(100), label="wear", asset="*")
    main([command, good, reserved, "--out", str(tmp_path / "out")])
    printed = capsys.readouterr()
    assert printed.err == "rejected  *: the asset's name '*' is reserved for alerts about many assets\n"
    assert "wear" not in printed.out

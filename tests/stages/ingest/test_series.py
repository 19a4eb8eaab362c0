from driftwarden.schemas.gateways.settings import GatewaySettings, IngestSettings
from driftwarden.schemas.records import Rows
from driftwarden.stages.ingest import Ingest
from tests.stages.drive import Plant
from tests.stages.ingest.support import T0, messages


def test_sensors_keep_their_tags_through_restarts_whichever_worker_reads_them():
    settings, plant = IngestSettings((GatewaySettings("telegraf", "influx"),)), Plant(restart=True)
    for second in range(40):
        for sensor, value in [("inlet", 20), ("outlet", 80)][:: -1 if second % 2 else 1]:
            line = f"temp,asset=pump,sensor={sensor} value={value + second} {T0 * 1000 + second * 10**9}"
            worker = Ingest(settings, "ns", keep_series=True)
            ((_, batch),), _ = worker.process("telegraf", 0, messages([line]), lambda asset: 0)
            batch.records[0].origin = None
            plant.send(*batch.records)
    rows = [record for record in plant.finish().between if isinstance(record, Rows)]
    assert {block.tags for block in rows} == {("temp.value", "temp.value[sensor=outlet]")}
    assert [row for block in rows for row in block.values.tolist()] == [[20 + n, 80 + n] for n in range(40)]
    assert any("temp.value. That name means [sensor=inlet]" in note for note in plant.status.notes)

"""The report beside plotting the same rows with Plotly and Matplotlib, and the bridges' speed."""

import io
import os
import statistics
import tempfile
import time
import tracemalloc
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path

import matplotlib.figure
import plotly.graph_objects as go
from asyncua.sync import Client
from plotly.subplots import make_subplots

from benchmarks.harness import cpu_seconds, table
from driftwarden.connectors.kafka.broker import free_port, local_broker
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.report.page import write_report
from driftwarden.report.recorder import Recorder
from tests.browser import chromium
from tests.kafka.readers import OPCUA_ENDPOINT, Command, Mosquitto, MqttListener, OpcUaEvents, Outputs
from tests.outputs import alert, status
from tests.report.support import noise, part

SHAPES = [  # assets, tags, rows of each asset, rows in a call
    (1, 8, 1_000, 1_000),
    (1, 8, 1_000_000, 50_000),
    (1, 8, 10_000_000, 50_000),
    (1, 1_000, 20_000, 1_000),
    (1_000, 52, 1_000, 1_000),
    (1_000, 52, 100, 1),
]


def calls(assets, tags, count, size):
    """The first asset has an episode in each call, or in each 500 rows if that is fewer."""
    block = noise(size, tags=("flow", *(f"tag-{n}" for n in range(1, tags))))
    for first in range(0, count, size):
        for number in range(assets):
            rows = part(block, 0, size)
            rows.asset, rows.times = f"pump-{number}", block.times + first * 1_000_000
            if number == 0 and first % 500 == 0:
                raised = alert(str(first), rows.asset, second=first)
                yield [rows, raised, alert("end", rows.asset, "cleared", first + 50, episode=raised.episode)]
            else:
                yield [rows]


def record(shape):
    recorder, spent = Recorder(), 0.0
    for records in calls(*shape):
        start = time.thread_time()
        recorder.add(records)
        spent += time.thread_time() - start
    return recorder, spent


def seconds_to_open(browser, path):
    with browser.new_page(viewport={"width": 1280, "height": 1200}) as page:
        start = time.perf_counter()
        page.goto(path.as_uri(), timeout=120_000)
        page.locator(".js-plotly-plot").first.wait_for(state="attached")
        return time.perf_counter() - start


def sizes(folder, browser):
    lines = []
    for shape in SHAPES:
        recorder, spent = record(shape)
        path = folder / "report.html"
        writing = cpu_seconds(partial(write_report, path, recorder, lambda _: None))
        tracemalloc.start()
        kept = record(shape)[0], tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        per_row = 1e6 * spent / (shape[0] * shape[2])
        lines.append(
            [
                *shape,
                per_row,
                kept[1] / 1e6,
                writing,
                path.stat().st_size / 1e6,
                seconds_to_open(browser, path),
            ]
        )
    header = ["Assets", "Tags", "Rows each", "Rows a call", "Recording, µs a row", "Kept, MB", "Writing, s"]
    method = (
        "Noise, with episodes on one asset and no map of regions. Recording and writing are CPU time. "
        "Opening is wall time in headless Chromium, until the first chart is drawn."
    )
    table("The report at different sizes", method, [*header, "Page, MB", "Opening, s"], lines)


def with_driftwarden(rows, path):
    recorder = Recorder()
    recorder.add([rows])
    write_report(path, recorder, lambda _: None)


def with_plotly(rows, path):
    figure = make_subplots(len(rows.tags))
    for index, values in enumerate(rows.values.T):
        figure.add_trace(go.Scattergl(x=rows.times / 1000, y=values), index + 1, 1)
    figure.update_xaxes(type="date").write_html(path)


def with_matplotlib(rows, path):
    figure = matplotlib.figure.Figure((12, 12))
    for axes, values in zip(figure.subplots(len(rows.tags)), rows.values.T, strict=True):
        axes.plot(rows.times.astype("datetime64[us]"), values, linewidth=0.5)
    figure.savefig(path, format="png")


def peers(folder):
    tools = {
        "driftwarden": with_driftwarden,
        "Plotly, all rows": with_plotly,
        "Matplotlib, a PNG": with_matplotlib,
    }
    lines, path = [], folder / "peer"
    for count in (1_000, 1_000_000):
        rows = noise(count, tags=tuple("abcdefgh"))
        for name, draw in tools.items():
            draw(part(rows, 0, 100), path)
            lines.append([count, name, cpu_seconds(partial(draw, rows, path)), path.stat().st_size / 1e6])
    method = "One curve for each of 8 tags, from rows in memory to a file, after the imports and a warm-up."
    table("Beside plotting libraries", method, ["Rows", "Tool", "CPU seconds", "File, MB"], lines)


def deliveries(outputs, heard):
    """The median delay of single alerts in milliseconds, and the alerts a second of a burst."""

    def seconds_for(names):
        wanted, start = len(heard) + len(names), time.perf_counter()
        outputs.send(*(alert(name, "pump-1") for name in names))
        while len(heard) < wanted:
            assert time.perf_counter() - start < 60
            time.sleep(0.001)
        return time.perf_counter() - start

    delay = statistics.median(seconds_for([f"single-{n}"]) for n in range(21))
    return [1000 * delay, 900 / seconds_for([f"burst-{n}" for n in range(900)])]


def fleet_topics(brokers, name):
    kafka = KafkaSettings(brokers, f"bench-{name}-{os.getpid()}")
    outputs = Outputs(kafka)
    outputs.send(*(status(f"pump-{n}") for n in range(1000)))
    return kafka, outputs, time.perf_counter()


def mqtt(brokers, folder):
    with (
        Mosquitto(folder, "allow_anonymous true\nlog_type none") as broker,
        MqttListener(broker.port) as scada,
    ):
        kafka, outputs, start = fleet_topics(brokers, "mqtt")
        with Command(kafka, folder, "bridge", "mqtt", "--port", broker.port):
            scada.wait("/bridge/", assets=1000)
            return ["MQTT", time.perf_counter() - start, *deliveries(outputs, scada.messages)]


def opcua(brokers, folder):
    kafka, outputs, start = fleet_topics(brokers, "opcua")
    with (
        Command(kafka, folder, "bridge", "opcua", "--port", free_port()) as command,
        Client(command.wait_to_say(OPCUA_ENDPOINT), timeout=60) as client,
    ):
        ready = time.perf_counter() - start
        return ["OPC UA", ready, *deliveries(outputs, OpcUaEvents(client, client.nodes.server).events)]


def bridges(folder):
    given = os.environ.get("DRIFTWARDEN_TEST_BROKERS")
    with (
        nullcontext(given) if given else local_broker(0, folder / "kafka") as brokers,
        redirect_stdout(io.StringIO()),
    ):
        lines = [mqtt(brokers, folder), opcua(brokers, folder)]
    method = (
        "Wall time from publishing on Kafka to a real client, with 1,000 assets. Kafka, Mosquitto, the "
        "bridge and the client share the machine. The start ends when every asset's status can be read."
    )
    table("Bridges", method, ["Bridge", "Start, s", "Delay, ms", "Alerts a second"], lines)


def main():
    record((1, 2, 10, 10))
    with tempfile.TemporaryDirectory() as name:
        peers(Path(name))
        with chromium() as browser:
            sizes(Path(name), browser)
        bridges(Path(name))


main()

"""Feeds a simulated plant to live workers, and compares what they publish with a file run."""

from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from tests.agents import fleet
from tests.kafka.support import produce, read_json, read_topic, wait_for

QUICK = {"checkpoint_every": "300ms", "tick_every": "300ms", "session_timeout": "6s"}


class Plant:
    def __init__(
        self, kafka, start_worker, tmp_path, assets=4, rows=900, with_model=False, config=fleet.CONFIG
    ):
        self.kafka, self.topics, self._start_worker = kafka, Topics(kafka.namespace), start_worker
        self.records, self.config = fleet.recording(assets, rows), dict(config)
        model = fleet.fault_model() if with_model else None
        if model:
            self.config["model"] = tmp_path / "faults.model"
            self.config["model"].write_bytes(model.blob)
        self.expected = fleet.file_run(self.records, model, config)
        self.unsent = fleet.json_messages(self.records)
        self.total = len(self.unsent)
        ensure_topics(kafka)

    def worker(self, *words, config=None, worker=None, **options):
        tables = self.config | {"worker": QUICK | (worker or {})} | (config or {})
        return self._start_worker(*words, config=tables, **{"kafka": self.kafka} | options)

    def take(self, share):
        count = round(share * self.total)
        messages, self.unsent = self.unsent[:count], self.unsent[count:]
        return messages

    def send(self, share=1, **options):
        produce(self.kafka, self.topics.sensors, self.take(share), **options)

    def lines(self):
        topics = self.topics.alerts, self.topics.diagnoses
        return [message.value() for topic in topics for message in read_topic(self.kafka, topic)]

    def assert_same_as_file_run(self, *workers):
        def complete():
            assert all(worker.process.poll() is None for worker in workers), "a worker has stopped"
            live = fleet.by_id(self.lines())
            assert live.items() <= self.expected.items()
            return live == self.expected

        wait_for(complete, "all outputs of the file run")

    def rejects(self):
        return read_json(self.kafka, self.topics.rejects)


def wait_until_saved(worker, rows):
    """Until the worker has taken this many rows, and has made a checkpoint since."""
    wait_for(lambda: worker.metric("rows_total") >= rows, f"{rows} rows")
    written = worker.metric("checkpoint_bytes_total")
    wait_for(lambda: worker.metric("checkpoint_bytes_total") > written, "a checkpoint")


def last_line(worker):
    """Of a worker that must stop by itself, and explain why without a traceback."""
    assert worker.wait() == 1
    assert "Traceback" not in worker.log()
    return worker.log().splitlines()[-1]

"""The Prometheus metrics of a worker."""

import time
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.schemas.records import Output, Record, Samples, Waveform

_LATENCIES = (0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        own: dict = {"namespace": "driftwarden", "registry": self.registry}
        self.lag = Gauge("lag_messages", "Messages not yet processed", ["topic", "partition"], **own)
        self.rows = Counter("rows", "Rows, or single updates, that reached the drift stage", **own)
        self.waveform_samples = Counter("waveform_samples", "Vibration samples that reached it", **own)
        self.rejects = Counter("rejects", "Messages that could not be used", **own)
        self.outputs = Counter("outputs", "Alerts, diagnoses and status messages sent", ["kind"], **own)
        self.latency = Histogram(
            "latency_seconds", "From a batch's oldest input to the last stage", buckets=_LATENCIES, **own
        )
        self.checkpoint_age = Gauge(
            "checkpoint_age_seconds", "Age of the oldest work in no checkpoint", **own
        )
        self.checkpoint_bytes = Counter("checkpoint_bytes", "Bytes written to the state topics", **own)
        self.open_episodes = Gauge("open_episodes", "Episodes raised and not cleared", **own)
        self.assets = Gauge("assets", "Assets on this worker", **own)
        self.partitions = Gauge("partitions", "Partitions of the drift stage on this worker", **own)
        self.ready = Gauge("ready", "1 if the worker has loaded its partitions and makes progress", **own)
        self._sent: dict[type, Counter] = {Reject: self.rejects}
        self._sent |= {
            kind: self.outputs.labels(kind.__name__.lower()) for kind in (Alert, Diagnosis, Status)
        }

    def count_input(self, records: Iterable[Record]) -> None:
        self.rows.inc(sum(len(one.times) for one in records if type(one) is Samples))
        self.waveform_samples.inc(sum(len(one.samples) for one in records if type(one) is Waveform))

    def count_output(self, record: Output) -> None:
        self._sent[type(record)].inc()

    def count_latency(self, since_ms: int) -> None:
        if since_ms > 0:
            self.latency.observe(max(0, time.time() - since_ms / 1000))

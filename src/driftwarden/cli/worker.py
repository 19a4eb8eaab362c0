"""Runs the Faust agents: ingest, drift detection and diagnosis. Start more workers to share the assets.

A worker keeps its state in Kafka. SIGTERM or Ctrl-C saves it and stops; after a crash nothing is lost.
"""

import argparse
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from driftwarden.cli import options
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.times import SECOND

log = logging.getLogger("driftwarden")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_kafka_options(parser)
    options.add_config_option(parser)
    options.add_model_options(parser)
    host = "where /metrics, /ready and /live are served (default: 127.0.0.1)"
    port = "0 serves nothing (default: the first free port from 8066)"
    options.add_setting(parser, "--http-host", "worker.http_host", "HOST", host)
    options.add_setting(parser, "--http-port", "worker.http_port", "P", port, type=int)
    parser.add_argument(
        "--accept-loss",
        action="store_true",
        help="go on although input has expired or saved state cannot be used, and log each loss; "
        "give it once, after the worker has said what would be lost",
    )
    parser.add_argument("--verbose", action="store_true", help="also log what Faust and aiokafka report")


def main(args: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, lambda *_: _exit(0))  # until there is something to save
    settings = options.load_settings(args)
    _set_up_logging(args.verbose)
    try:
        _work(settings, args.accept_loss)
    except (UserError, OSError) as error:
        _exit(1, error)
    except Exception:
        log.exception("unexpected error; the next worker goes on from the last checkpoint")
        _exit(1)
    log.info("stopped")
    _exit(0)


def _work(settings: Settings, accept_loss: bool) -> None:
    from driftwarden.connectors.kafka.registry import schema_lookup
    from driftwarden.connectors.kafka.topics import (
        Topics,
        check_internal_topics,
        ensure_topics,
        protect_backfills,
    )
    from driftwarden.stages.ingest import Ingest

    kafka, own = settings.kafka, settings.worker
    ingest = Ingest(settings.ingest, kafka.namespace, schema_lookup(kafka), keep_series=True)
    counts = ensure_topics(kafka, dict.fromkeys([*Topics(kafka.namespace).all, *ingest.topics]))
    check_internal_topics(kafka, counts)
    protect_backfills(kafka, settings.ingest.gateways)

    import asyncio
    import gc

    from driftwarden.agents.health import Health
    from driftwarden.agents.metrics import Metrics
    from driftwarden.agents.patches import outline
    from driftwarden.agents.probes import serve
    from driftwarden.agents.worker import Worker
    from driftwarden.pipeline.models import compile_kernels, models_for

    models = models_for(settings)
    health, metrics = Health(own.stall_timeout / SECOND), Metrics()
    metrics.ready.set_function(lambda: not health.unready())
    log.info("starting in namespace %s on %s", kafka.namespace, kafka.brokers)
    if own.http_port != 0:
        port = serve(own, metrics.registry, {"/ready": health.unready, "/live": health.stall})
        log.info("metrics at http://%s:%d/metrics", own.http_host, port)
    compile_kernels()
    outline(b"compiled now, not in the first checkpoint")
    gc.freeze()
    gc.set_threshold(50_000)  # a fetch makes thousands of short-lived objects, and no cycles

    async def run() -> None:
        await Worker(kafka, own, ingest, settings.for_asset, models, metrics, health, accept_loss).run()

    threading.Thread(target=_watchdog, args=(health.check,), daemon=True).start()
    asyncio.new_event_loop().run_until_complete(run())


def _watchdog(check: Callable[[], object]) -> None:
    while not (stall := check()):
        time.sleep(1)
    _exit(1, f"{stall}: stopping, so that a fresh worker can take over. --verbose logs more")


def _set_up_logging(verbose: bool) -> None:
    """The libraries never log below INFO: at DEBUG, aiokafka prints whole requests, passwords included."""
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.INFO if verbose else logging.CRITICAL + 1)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    logging.getLogger("driftwarden.librdkafka").setLevel(logging.getLogger().level)


def _exit(status: int, problem: object = None) -> NoReturn:
    """Faust's consumer thread would keep the process alive, and has nothing left to save."""
    if problem:
        print(f"driftwarden: {problem}", file=sys.stderr, flush=True)
    os._exit(status)

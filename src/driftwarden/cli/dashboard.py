"""Serves a page with the fleet's present state and recent episodes, which updates by itself.

It only reads. It has no login, so beyond loopback put it behind a proxy that has one.
"""

import argparse
import logging
import signal
import sys
import threading
from contextlib import suppress

from driftwarden.cli.options import add_config_option, add_kafka_options, load_settings

_PAST = 5_000  # of each partition's alerts and diagnoses
_PAST_REJECTS = 1_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kafka_options(parser)
    add_config_option(parser)
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8050, metavar="P", help="(default: 8050)")


def main(args: argparse.Namespace) -> None:
    from driftwarden.connectors.dashboard import Dashboard
    from driftwarden.connectors.kafka.reader import Start
    from driftwarden.connectors.kafka.subscriber import Subscriber
    from driftwarden.report.live import LiveFleet
    from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status

    settings = load_settings(args)
    logging.basicConfig(format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    fleet = LiveFleet(settings.kafka.namespace, settings.bridges.stale_after)
    fleet.problem = "Reading the topics. This is not yet the present."
    starts: dict[type, Start] = {
        Status: Start(),
        Alert: Start(_PAST),
        Diagnosis: Start(_PAST),
        Reject: Start(_PAST_REJECTS),
    }
    with (
        suppress(KeyboardInterrupt),
        Dashboard(fleet, args.host, args.port) as server,
        Subscriber(settings.kafka, starts) as subscriber,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        if not server.is_private:
            print("Anyone who can reach this port can read the page: it has no login.", file=sys.stderr)
        print(f"Serving {server.url} until Ctrl-C.", flush=True)
        while True:
            fleet.add((received.record, received.replay) for received in subscriber.poll(0.2))
            if not subscriber.connected:
                fleet.problem = "Kafka does not answer. Nothing on this page is current."
            elif subscriber.caught_up:
                fleet.problem = subscriber.absence and f"Waiting: {subscriber.absence}."

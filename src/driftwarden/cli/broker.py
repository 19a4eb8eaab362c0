"""Runs a single-node Apache Kafka on 127.0.0.1 until it is stopped.

It is for trials and tests: it has one copy of the data and no login. It needs Java 17, and Maven once.
"""

import argparse
import signal
from contextlib import suppress
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=9092, metavar="P", help="(default: 9092)")
    parser.add_argument(
        "--dir", type=Path, default=Path("out/kafka"), help="where it keeps the topics (default: out/kafka)"
    )


def main(args: argparse.Namespace) -> None:
    from driftwarden.connectors.kafka.broker import HOST, KAFKA_VERSION, broker_process, failure

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), broker_process(args.port, args.dir) as process:
        print(f"Apache Kafka {KAFKA_VERSION} is ready at {HOST}:{args.port}. Ctrl-C stops it.", flush=True)
        process.wait()
        raise failure(args.dir)


def _port(text: str) -> int:
    if not (text.isdigit() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError("a port is a number from 1 to 65535")
    return int(text)

"""Forwards alerts and each asset's status to MQTT, or serves them over OPC UA, until it is stopped.

It resumes where it stopped. TLS and logins are set in the table [bridges.mqtt] or [bridges.opcua].
"""

import argparse
import logging
import signal
import threading
from importlib.util import find_spec

from driftwarden.cli.options import add_config_option, add_kafka_options, add_setting, load_settings
from driftwarden.errors import UserError

_PROTOCOLS = {  # with the library, a summary and the default port
    "mqtt": ("paho", "publish events and retained status as flat JSON", "1883, or 8883 with TLS"),
    "opcua": ("asyncua", "serve a node per asset and an event per alert", "4840"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    protocols = parser.add_subparsers(title="protocols", dest="protocol", required=True)
    for name, (_, summary, port) in _PROTOCOLS.items():
        own = protocols.add_parser(name, help=summary, description=__doc__)
        add_kafka_options(own)
        add_config_option(own)
        place = "of the MQTT broker" if name == "mqtt" else "to listen on"
        add_setting(own, "--host", f"bridges.{name}.host", "H", f"{place} (default: 127.0.0.1)")
        add_setting(own, "--port", f"bridges.{name}.port", "P", f"(default: {port})", type=int)
        backlog = "the very first start delivers alerts up to this old (default: 10min)"
        add_setting(own, "--backlog", "bridges.backlog", "DURATION", backlog)


def main(args: argparse.Namespace) -> None:
    from driftwarden.connectors.bridges.feed import Feed, starts
    from driftwarden.connectors.kafka.subscriber import Subscriber

    settings = load_settings(args)
    if find_spec(_PROTOCOLS[args.protocol][0]) is None:
        raise UserError(f"this bridge is an extra: pip install 'driftwarden[{args.protocol}]'")
    logging.basicConfig(format="%(asctime)s %(message)s")
    group = f"bridge.{args.protocol}.{getattr(settings.bridges, args.protocol).name}"
    with Subscriber(settings.kafka, starts(settings.bridges), group) as subscriber:
        if subscriber.absence:
            logging.warning(subscriber.absence)
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        feed = Feed(subscriber, settings.bridges)
        if args.protocol == "mqtt":
            from driftwarden.connectors.bridges.mqtt import MqttBridge

            with MqttBridge(feed, settings.bridges, settings.kafka.namespace) as bridge:
                place = f"{settings.bridges.mqtt.host}:{bridge.port}"
                print(f"Publishing under {bridge.prefix}/ at {place}. Ctrl-C stops it.", flush=True)
                bridge.run(stop)
        else:
            import asyncio

            from driftwarden.connectors.bridges.opcua import endpoint, serve

            ready = f"Serving {endpoint(settings.bridges.opcua)}. Ctrl-C stops it."
            asyncio.run(serve(feed, settings.bridges.opcua, stop, lambda: print(ready, flush=True)))

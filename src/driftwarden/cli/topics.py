"""Prints the topics and access rights of a namespace, as commands for the cluster's administrator.

A worker creates missing topics if it may. Where it may not, these commands set up all that it needs.
"""

import argparse
from shlex import join

import msgspec

from driftwarden.cli.options import add_config_option, add_kafka_options, add_setting, load_settings
from driftwarden.stages.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kafka_options(parser)
    add_config_option(parser)
    meaning = "the most workers that can share the assets (default: 12)"
    add_setting(parser, "--partitions", "kafka.partitions", "N", meaning, type=int)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--json", action="store_true", help="print JSON instead of commands")
    action.add_argument("--create", action="store_true", help="create the missing topics now")


def main(args: argparse.Namespace) -> None:
    from driftwarden.connectors.kafka.access import ROLES, rights
    from driftwarden.connectors.kafka.topics import (
        Topics,
        check_internal_topics,
        ensure_topics,
        protect_backfills,
    )

    settings = load_settings(args)
    kafka = settings.kafka
    topics = Topics(kafka.namespace)
    if args.create:
        counts = ensure_topics(kafka)
        check_internal_topics(kafka, counts)
        protect_backfills(kafka, settings.ingest.gateways)
        for name in topics.all:
            print(f"{name}: {counted(counts[name], 'partition')}")
        return

    needs = rights(kafka.namespace, [gateway.topic for gateway in settings.ingest.gateways])
    layout = {name: (topics.partitions(name, kafka.partitions), topics.config(name)) for name in topics.all}
    if args.json:
        listed = [{"name": name, "partitions": n, "config": config} for name, (n, config) in layout.items()]
        print(msgspec.json.format(msgspec.json.encode({"topics": listed, "acls": needs})).decode())
        return

    server = ["--bootstrap-server", ",".join(kafka.addresses)]
    print("# Topics. On a cluster with logins, add --command-config FILE to each command.")
    for name, (count, config) in layout.items():
        words = ["--create", "--if-not-exists", "--topic", name, "--partitions", str(count)]
        words += ["--replication-factor", str(kafka.replication)] if kafka.replication else []
        print(join(["kafka-topics.sh", *server, *words, *(f"--config={k}={v}" for k, v in config.items())]))
    for role, users in ROLES.items():
        user = kafka.username if role == "worker" and kafka.username else f"{kafka.namespace}-{role}"
        print(f"\n# Access for {users}. Change the principal to the one that they log in as.")
        for right in (right for right in needs if right.role == role):
            words = ["--add", "--allow-principal", f"User:{user}"]
            words += [f"--operation={operation}" for operation in right.operations]
            words += [f"--{right.resource}={name}" for name in right.names]
            words += ["--resource-pattern-type=prefixed"] * right.prefixed
            print(join(["kafka-acls.sh", *server, *words]))

"""A worker on three brokers, as in a plant."""

import re
from contextlib import ExitStack

import psutil

from driftwarden.connectors.kafka.broker import HOST, broker_process, free_port
from driftwarden.connectors.kafka.clients import connect
from driftwarden.connectors.kafka.settings import KafkaSettings
from tests.kafka.plant import Plant, wait_until_saved
from tests.kafka.support import PATIENCE, wait_for


def start_cluster(stack, folder):
    """The first node is also the controller. Returns each node's process by its address."""
    controller, nodes = f"{HOST}:{free_port()}", {}
    for node in (1, 2, 3):
        port, own = free_port(), folder / f"node-{node}"
        properties = {
            "node.id": str(node),
            "listeners": f"PLAINTEXT://{HOST}:{port}" + f",CONTROLLER://{controller}" * (node == 1),
            "controller.quorum.voters": f"1@{controller}",
            "default.replication.factor": "3",
            "offsets.topic.replication.factor": "3",
            "offsets.topic.num.partitions": "3",
            "min.insync.replicas": "2",
        }
        if node > 1:
            properties["process.roles"] = "broker"
            cluster = re.search("cluster.id=.*", (folder / "node-1/data/meta.properties").read_text())[0]
            (own / "data").mkdir(parents=True)
            (own / "data/meta.properties").write_text(f"version=1\nnode.id={node}\n{cluster}\n")
        nodes[f"{HOST}:{port}"] = stack.enter_context(broker_process(port, own, properties))
    return nodes


def test_one_broker_of_three_dies(java, start_worker, tmp_path):
    with ExitStack() as stack:
        nodes = start_cluster(stack, tmp_path)
        kafka = KafkaSettings(",".join(nodes), "plant", partitions=3)
        admin = connect(kafka, PATIENCE)
        wait_for(lambda: len(admin.list_topics(timeout=PATIENCE).brokers) == 3, "three brokers")
        plant = Plant(kafka, start_worker, tmp_path, assets=9)
        topics = admin.list_topics(timeout=PATIENCE).topics.values()
        assert {len(one.replicas) for topic in topics for one in topic.partitions.values()} == {3}

        worker = plant.worker()
        plant.send(0.3)
        wait_until_saved(worker, 0.3 * plant.total)
        plant.send(0.3)
        (jvm,) = psutil.Process(list(nodes.values())[-1].pid).children()
        jvm.kill()
        plant.send(0.2)
        wait_until_saved(worker, 0.8 * plant.total)
        assert worker.stop() == 0
        plant.send()
        plant.assert_same_as_file_run(plant.worker())

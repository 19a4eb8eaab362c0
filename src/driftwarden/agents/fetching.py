"""Fetching on request, through aiokafka's private parts. All of this runs in the consumer's thread.

aiokafka fetches ahead by itself, so what it hands over is a round old, and it starts wherever the group's
offset is. Here its own loop is kept idle, and each fetch names the offsets that it wants.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchError, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest

from driftwarden.agents.cluster import Address, Fetched

_PARTITION_BYTES = 1 << 20
_REQUEST_BYTES = 32 << 20
_SLOW_BROKER = 1  # seconds; its answer is then left for a later fetch

# The parser's own records have all that the stages read, and copying each costs a tenth of a JSON row's time.
PartitionRecords._consumer_record = lambda _self, _partition, record: record


class Fetcher:
    def __init__(self, consumer: Any) -> None:
        self._consumer, self._stock = consumer, consumer._fetcher
        self._requests: dict[int, asyncio.Task[bool]] = {}  # by broker

    def hold(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.seek(partition, 0)
            self._consumer.pause(partition)

    async def fetch(self, wanted: Mapping[Address, int]) -> tuple[list[Fetched], bool]:
        """Also says whether more is waiting. The next fetch is then already on its way."""
        subscriptions = self._consumer._subscription
        if not wanted or subscriptions.reassignment_in_progress:
            return [], False
        assignment = subscriptions.subscription.assignment
        offsets = {address: offset for address, offset in wanted.items() if address in assignment.tps}
        self._request(assignment, offsets)
        if self._requests:
            await asyncio.wait(self._requests.values(), timeout=_SLOW_BROKER)
        if not assignment.active:
            return [], False
        fetches = [one for address in offsets if (one := self._take(address, offsets[address]))]
        behind = any(one.end < (assignment.state_value(one.address).lso or 0) for one in fetches)
        if behind:
            self._request(assignment, offsets | {one.address: one.end for one in fetches})
        return fetches, behind

    def _request(self, assignment: Any, offsets: Mapping[Address, int]) -> None:
        for broker in [broker for broker, request in self._requests.items() if request.done()]:
            self._requests.pop(broker).result()
        asked: dict[int, dict[str, list[tuple[int, int, int]]]] = defaultdict(lambda: defaultdict(list))
        for address, offset in random.sample(
            list(offsets.items()), len(offsets)
        ):  # the first are served best
            state = assignment.state_value(address)
            if state.position != offset:
                state.seek(offset)
                self._stock._records.pop(address, None)
            broker = self._stock._client.cluster.leader_for_partition(address)
            if broker not in (None, -1, *self._requests) and address not in self._stock._records:
                asked[broker][address.topic].append((address.partition, offset, _PARTITION_BYTES))
        for broker, topics in asked.items():
            request = FetchRequest(0, 1, _REQUEST_BYTES, READ_COMMITTED, list(topics.items()), rack_id="")
            self._requests[broker] = asyncio.create_task(
                self._stock._proc_fetch_request(assignment, broker, request)
            )

    def _take(self, address: Address, offset: int) -> Fetched | None:
        answer = self._stock._records.pop(address, None)
        if isinstance(answer, FetchError):
            answer.check_raise()
        if answer is None or (records := answer._partition_records).next_fetch_offset != offset:
            return None
        messages = list(records._records_iterator)
        return Fetched(address, offset, records.next_fetch_offset, messages)

"""Fetching on request. All of this runs in the consumer's thread.

aiokafka fetches ahead by itself, so what it hands over is a round old, and it starts wherever the group's
offset is. Here each fetch names the offsets that it wants.
"""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest

from driftwarden.agents.cluster import Address, Fetched
from driftwarden.agents.driver.batches import Batches

log = logging.getLogger("aiokafka")
_PARTITION_BYTES = 1 << 20
_REQUEST_BYTES = 32 << 20
_PARTITION_ROOM, _FETCH_ROOM = 8 << 20, 32 << 20  # once unpacked; the rest is left for a later fetch
_SLOW_BROKER = 1  # seconds; its answer is then left for a later fetch
RETRY_SECONDS = 0.25


class Records(PartitionRecords):
    """A partition's messages, without those of aborted transactions."""

    def _consumer_record(self, tp: Address, record: Any) -> Any:
        """The parser's own has all that the stages read, and a copy costs a tenth of a JSON row's time."""
        return record


class _Answer(NamedTuple):
    start: int
    stable_end: int  # of the partition, before any open transaction
    data: bytes | errors.KafkaError
    aborted: Any = None  # the transactions


class Fetcher:
    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client
        self._requests: dict[int, asyncio.Task[None]] = {}  # by broker
        self._answers: dict[Address, _Answer] = {}

    def forget(self) -> None:
        self._answers.clear()

    async def fetch(self, offsets: Mapping[Address, int]) -> tuple[list[Fetched], bool]:
        """Also says whether more is waiting. The next fetch is then already on its way."""
        self._request(offsets)
        if self._requests:
            await asyncio.wait(self._requests.values(), timeout=_SLOW_BROKER)
        fetches, behind, size = [], False, 0
        for address in [address for address in self._answers if address in offsets]:  # the oldest first
            if size >= _FETCH_ROOM:
                behind = True
            elif (answer := self._answers.pop(address)).start == (offset := offsets[address]):
                if isinstance(answer.data, errors.KafkaError):
                    raise answer.data
                batches = Batches(answer.data, _PARTITION_ROOM)
                records = Records(address, batches, answer.aborted, offset, None, None, False, READ_COMMITTED)
                messages = list(records)
                size += batches.size
                fetches.append(Fetched(address, offset, records.next_fetch_offset, messages))
                behind |= records.next_fetch_offset < answer.stable_end
        if behind:
            self._request({**offsets, **{one.address: one.end for one in fetches}})
        return fetches, behind

    def _request(self, offsets: Mapping[Address, int]) -> None:
        for broker in [broker for broker, request in self._requests.items() if request.done()]:
            self._requests.pop(broker).result()
        asked: dict[int, dict[Address, int]] = defaultdict(dict)
        for address in random.sample(list(offsets), len(offsets)):  # the first are served best
            broker, answer = self._client.cluster.leader_for_partition(address), self._answers.get(address)
            if broker in (None, -1):
                self._client.add_topic(address.topic)
                self._client.force_metadata_update()
            elif broker not in self._requests and not (answer and answer.start == offsets[address]):
                asked[broker][address] = offsets[address]
        for broker, own in asked.items():
            self._requests[broker] = asyncio.create_task(self._ask(broker, own))

    async def _ask(self, broker: int, offsets: Mapping[Address, int]) -> None:
        topics = defaultdict(list)
        for address, offset in offsets.items():
            topics[address.topic].append((address.partition, offset, _PARTITION_BYTES))
        request = FetchRequest(0, 1, _REQUEST_BYTES, READ_COMMITTED, list(topics.items()), rack_id="")
        try:
            response = await self._client.send(broker, request)
        except errors.KafkaError as error:
            log.warning("cannot fetch from broker %s: %s", broker, error)
            await asyncio.sleep(RETRY_SECONDS)
            return
        for topic, partitions in response.topics:
            for partition, code, _, stable_end, *rest, data in partitions:
                address, aborted = Address(topic, partition), rest[0 if response.API_VERSION == 4 else 1]
                start, problem = offsets[address], errors.for_code(code)
                if problem is errors.OffsetOutOfRangeError:
                    self._answers[address] = _Answer(start, stable_end, problem({address: start}))
                elif problem is errors.TopicAuthorizationFailedError:
                    self._answers[address] = _Answer(start, stable_end, problem(topic))
                elif problem is not errors.NoError:
                    log.warning("cannot fetch %s: %s", address, problem.__name__)
                    self._client.force_metadata_update()
                elif Batches(data, _PARTITION_ROOM).has_next():
                    self._answers[address] = _Answer(start, stable_end, data, aborted)

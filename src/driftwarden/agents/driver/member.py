"""The worker as a member of its consumer group. The coroutines must run in the consumer's thread."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.structs import OffsetAndMetadata

from driftwarden.agents.cluster import Address, Bookmark, Fenced
from driftwarden.agents.driver.fetching import RETRY_SECONDS, Fetcher
from driftwarden.errors import UserError

log = logging.getLogger(__name__)
_MOVED_ON = (errors.UnknownMemberIdError, errors.IllegalGenerationError, errors.RebalanceInProgressError)
_LASTING = (
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
)


class Member(AIOKafkaConsumer):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_poll_interval_ms=2**31 - 1,  # the worker's own watchdog does this
            metadata_max_age_ms=30_000,
            retry_backoff_ms=int(RETRY_SECONDS * 1000),
            **options,
        )
        self.fetcher = Fetcher(self._client)

    def hold(self) -> None:
        """Keeps aiokafka's own fetching idle on a new assignment."""
        self.fetcher.forget()
        for partition in self.assignment():
            self.seek(partition, 0)
            self.pause(partition)

    @property
    def generation(self) -> int:
        return self._coordinator.generation

    async def check(self) -> None:
        """aiokafka stops trying to join until somebody has taken its error."""
        try:
            if self._coordinator:
                self._coordinator.check_errors()
        except _LASTING:
            raise
        except errors.KafkaError as error:
            log.warning("joining the group again after %s", error)

    async def offsets(self, addresses: Iterable[Address], first: bool) -> dict[Address, int]:
        """The offsets at which the partitions end, or begin. It asks until the cluster answers."""
        ask = self.beginning_offsets if first else self.end_offsets
        while True:
            try:
                found = await ask([TopicPartition(*address) for address in addresses])
                return {Address(*partition): offset for partition, offset in found.items()}
            except errors.KafkaError as error:
                if not (error.retriable or isinstance(error, errors.KafkaTimeoutError)):
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    async def bookmarks(self, addresses: Iterable[Address]) -> dict[Address, Bookmark | None]:
        """Those that the group's committed offsets carry."""
        found = await self._coordinator.fetch_committed_offsets([TopicPartition(*at) for at in addresses])
        return {Address(*tp): Bookmark.decode(offset.metadata or "") for tp, offset in found.items()}

    async def commit_in(self, generation: int, bookmarks: Mapping[Address, Bookmark]) -> None:
        """aiokafka would retry in whatever generation came next, and an empty group accepts any commit."""
        offsets = {at: OffsetAndMetadata(one.offset, one.encode()) for at, one in bookmarks.items()}
        while True:
            await self._coordinator.ensure_coordinator_known()
            if self.generation != generation:
                raise Fenced
            try:
                return await self._coordinator._do_commit_offsets(None, offsets)
            except _MOVED_ON as error:
                raise Fenced from error
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    async def leave(self) -> None:
        """Spares the other workers the wait for the session to time out."""
        await self._coordinator.maybe_leave_group()


def explained(error: BaseException) -> BaseException:
    """What Kafka refuses is the operator's to fix, and needs no traceback."""
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return UserError(
            "the cluster does not allow this worker.session_timeout: see its group.min.session.timeout.ms"
        )
    if isinstance(error, errors.KafkaError):
        advice = "`driftwarden topics` prints the topics and access rights that a worker needs"
        return UserError(f"Kafka answered {error}: {advice}")
    return error

"""Publishes alerts and retained status to an MQTT broker.

Messages go in rounds, and a round starts when the broker has acknowledged the last. So alerts keep
their order through a reconnection, and none is committed in Kafka before the broker has it.
"""

import logging
import ssl
import threading
from collections import deque
from typing import Any, Self

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from driftwarden.connectors.bridges.feed import Feed
from driftwarden.connectors.bridges.flat import Flat, branch, flat_alert, flat_status, one_level
from driftwarden.connectors.bridges.settings import BridgeSettings
from driftwarden.connectors.kafka.subscriber import Received
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.times import SECOND

_OFFLINE = msgspec.json.encode({"online": False, "kafka": False, "assets": 0, "stale_assets": 0})
_ALERTS_PER_ROUND = 500
_KEEPALIVE_SECONDS = 15
_PATIENCE = 10

log = logging.getLogger(__name__)


class MqttBridge:
    """Entering connects, or raises `UserError`. A connection that is lost later is tried for ever."""

    def __init__(self, feed: Feed, settings: BridgeSettings, namespace: str) -> None:
        self._feed, self._settings = feed, settings.mqtt
        own = settings.mqtt
        self.prefix, self.port = own.prefix or namespace, own.port or (8883 if own.uses_tls else 1883)
        self._own_topic = f"{self.prefix}/bridge/{own.name}"
        self._expiry = None
        if own.version == "5":  # if the bridge dies, no retained "healthy" outlives it for long
            self._expiry = Properties(PacketTypes.PUBLISH)
            self._expiry.MessageExpiryInterval = max(2 * settings.stale_after // SECOND, 1)
        self._client = self._new_client(f"driftwarden-{namespace}-{own.name}")
        self._answers: deque[Any] = deque()  # filled by paho's thread, one for each message
        self._answered, self._greeted = threading.Event(), threading.Event()
        self._refusal: str | None = None
        self._round: list[Received] = []
        self._unanswered = 0
        self._connections = self._served_connections = 0
        self._health: Flat = {}

    def __enter__(self) -> Self:
        place = f"the MQTT broker at {self._settings.host}:{self.port}"
        tls = "TLS is on" if self._settings.uses_tls else "TLS is off"
        try:
            self._client.connect(self._settings.host, self.port, _KEEPALIVE_SECONDS)
        except ssl.SSLCertVerificationError as error:
            raise UserError(
                f"cannot trust {place} ({error.verify_message}): check bridges.mqtt.ca_file"
            ) from error
        except OSError as error:
            raise UserError(f"cannot connect to {place} ({error}; {tls})") from error
        self._client.loop_start()
        self._greeted.wait(_PATIENCE)
        if not self._connections:
            self._client.disconnect()
            self._client.loop_stop()
            raise UserError(
                f"{place} did not accept the bridge ({self._refusal or 'no answer'}; {tls}): "
                f"check the login, bridges.mqtt.tls and bridges.mqtt.version"
            )
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._client.is_connected():
            self._client.publish(self._own_topic, _OFFLINE, qos=1, retain=True)
            self._unanswered += 1
            while failure is None and not self._settle() and self._answered.wait(2):
                pass
        self._client.disconnect()
        self._client.loop_stop()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if self._unanswered:
                self._answered.wait(0.1)
            busy = self._unanswered or (self._feed.alerts and self._client.is_connected())
            self._feed.pull(0 if busy else 0.1)
            if self._settle() and self._client.is_connected():
                self._send_round()

    def _settle(self) -> bool:
        """Commits the round if the broker has answered all of it."""
        self._answered.clear()
        while self._answers:
            self._unanswered -= 1
            if (answer := self._answers.popleft()).is_failure:
                raise UserError(f"the MQTT broker refused a message under {self.prefix}/: {answer}")
        if self._round and not self._unanswered:
            self._feed.subscriber.commit(self._round)
            self._round = []
        return not self._unanswered

    def _send_round(self) -> None:
        if self._served_connections != self._connections:  # a restarted broker may have lost what it retained
            self._served_connections, self._health = self._connections, {}
            self._feed.repeat_all()
        while self._feed.alerts and len(self._round) < _ALERTS_PER_ROUND:
            received = self._feed.alerts.popleft()
            assert isinstance(received.record, Alert)
            self._round.append(received)
            kind = "late" if received.record.late else "alerts"
            topic = self._topic(received.replay, kind, received.record.asset)
            self._publish(topic, flat_alert(received.record, received.replay))
        for present in self._feed.take_changes():
            topic = self._topic(present.replay, "status", present.status.asset)
            self._publish(topic, flat_status(present), True, None if present.stale else self._expiry)
        if self._feed.subscriber.caught_up:
            stale = [present.stale for present in self._feed.fleet.values() if not present.replay]
            kafka = self._feed.subscriber.connected
            health: Flat = {"online": True, "kafka": kafka, "assets": len(stale), "stale_assets": sum(stale)}
            if health != self._health:
                self._health = health
                self._publish(self._own_topic, health, True)

    def _topic(self, replay: bool, kind: str, asset: str) -> str:
        return f"{self.prefix}/{branch(replay)}/{kind}/{one_level(asset)}"

    def _publish(
        self, topic: str, flat: Flat, retain: bool = False, expiry: Properties | None = None
    ) -> None:
        """Paho keeps a message that it cannot send now, and sends it when it has reconnected."""
        self._client.publish(topic, msgspec.json.encode(flat), 1, retain, expiry)
        self._unanswered += 1

    def _new_client(self, client_id: str) -> paho.Client:
        own = self._settings
        protocol = paho.MQTTv5 if own.version == "5" else paho.MQTTv311
        client = paho.Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol)
        if own.uses_tls:
            client.tls_set_context(own.tls_context())
        if own.username:
            client.username_pw_set(own.username, own.password())
        client.will_set(self._own_topic, _OFFLINE, qos=1, retain=True)
        client.reconnect_delay_set(1, 10)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish = self._on_publish
        return client

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if self._connections:
            log.warning("MQTT: %s", f"refused: {reason}" if reason.is_failure else "connected again")
        self._refusal = str(reason) if reason.is_failure else None
        self._connections += not reason.is_failure
        self._greeted.set()

    def _on_disconnect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if self._connections and reason.is_failure:
            log.warning("MQTT: the connection is lost (%s); alerts wait until it is back", reason)
        self._refusal = self._refusal or "it closed the connection"
        self._greeted.set()

    def _on_publish(self, _client: Any, _data: Any, _id: int, reason: Any, _properties: Any) -> None:
        self._answers.append(reason)
        self._answered.set()

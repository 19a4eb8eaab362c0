"""The OPC UA address space: Objects/driftwarden/{live,replay}/ASSET with its variables, and alert events."""

from datetime import UTC, datetime
from typing import Any

from asyncua import Server, ua
from asyncua.common.event_objects import BaseEvent

from driftwarden.connectors.bridges.feed import Present
from driftwarden.connectors.bridges.flat import branch, flat_alert, flat_status, one_level
from driftwarden.schemas.outputs import Alert

NAMESPACE_URI = "urn:driftwarden:fleet"
EVENT_TYPE = "AlertEventType"

_TEXT, _TIME, _FLAG = ua.VariantType.String, ua.VariantType.DateTime, ua.VariantType.Boolean
_VARIABLES = {  # with the key of each in a flat status
    "State": ("state", _TEXT),
    "StateCode": ("state_code", ua.VariantType.UInt16),
    "Severity": ("severity", ua.VariantType.UInt16),
    "Message": ("message", _TEXT),
    "LikelyFault": ("fault", _TEXT),
    "Score": ("score", ua.VariantType.Double),
    "Shelved": ("shelved", _FLAG),
    "DataTime": ("time", _TIME),
    "Heartbeat": ("heartbeat", _TIME),
}
_EVENT_FIELDS = {  # with the key of each in a flat alert
    "AlertId": ("id", _TEXT),
    "Episode": ("episode", _TEXT),
    "Kind": ("kind", _TEXT),
    "State": ("state", _TEXT),
    "Active": ("active", _FLAG),
    "Onset": ("onset", _TIME),
    "DriftType": ("drift_type", _TEXT),
    "Fault": ("fault", _TEXT),
    "Reason": ("reason", _TEXT),
    "Tag": ("tag1_name", _TEXT),
    "Assets": ("assets", _TEXT),
    "Late": ("late", _FLAG),
    "Replay": ("replay", _FLAG),
}
_SERVER = ua.NodeId(ua.Int32(ua.ObjectIds.Server))


class FleetNodes:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._index = 0
        self._assets: set[str] = set()

    async def create(self) -> None:
        self._index = await self._server.register_namespace(NAMESPACE_URI)
        root = await self._server.nodes.objects.add_folder(self._id("driftwarden"), self._name("driftwarden"))
        for name in (branch(False), branch(True)):
            folder = await root.add_folder(self._id(name), self._name(name))
            await folder.set_event_notifier([ua.EventNotifier.SubscribeToEvents])
        base = self._server.get_node(ua.ObjectIds.BaseEventType)
        kind = await base.add_object_type(self._id(EVENT_TYPE), self._name(EVENT_TYPE))
        for name, (_, variant) in _EVENT_FIELDS.items():
            await kind.add_property(
                self._id(f"{EVENT_TYPE}/{name}"), self._name(name), ua.get_default_value(variant), variant
            )

    async def show(self, present: Present) -> None:
        """A stale status has bad quality and no values, but for its heartbeat, which tells since when."""
        path, flat = await self._asset(present.status.asset, present.replay), flat_status(present)
        for name, (key, variant) in _VARIABLES.items():
            value = "" if flat[key] is None and variant == _TEXT else flat[key]
            known = value is not None and (name == "Heartbeat" or not present.stale)
            await self._write(f"{path}/{name}", ua.Variant(value, variant) if known else None)

    async def announce(self, alert: Alert, replay: bool) -> None:
        """A replay's events never reach the Server object, where alarm systems listen to everything."""
        folder = self._id(branch(replay))
        source = folder if alert.assets else self._id(await self._asset(alert.asset, replay))
        flat = flat_alert(alert, replay)
        event: Any = BaseEvent(source, str(flat["message"]), alert.severity)
        event.EventId, event.EventType = alert.id.encode(), self._id(EVENT_TYPE)
        event.SourceName, event.Time, event.ReceiveTime = alert.asset, alert.time, datetime.now(UTC)
        for name, (key, variant) in _EVENT_FIELDS.items():
            event.add_property(name, flat[key], variant)
        for event.emitting_node in {source, folder} | (set() if replay else {_SERVER}):
            await self._server.iserver.subscription_service.trigger_event(event)

    def has_event_listener(self) -> bool:
        subscriptions = self._server.iserver.subscription_service.subscriptions.values()
        return any(own.monitored_item_srv._monitored_events for own in subscriptions)  # no public call tells

    async def _asset(self, asset: str, replay: bool) -> str:
        """The path of an asset's object, which is made on first use."""
        path = f"{branch(replay)}/{one_level(asset)}"
        if path not in self._assets:
            self._assets.add(path)
            folder = self._server.get_node(self._id(branch(replay)))
            node = await folder.add_object(self._id(path), self._name(one_level(asset)))
            await node.set_event_notifier([ua.EventNotifier.SubscribeToEvents])
            for name, (_, variant) in _VARIABLES.items():
                default = ua.get_default_value(variant)
                await node.add_variable(self._id(f"{path}/{name}"), self._name(name), default, variant)
                await self._write(f"{path}/{name}", None)
        return path

    async def _write(self, path: str, value: ua.Variant | None) -> None:
        quality = ua.StatusCode("BadNoCommunication" if value is None else "Good")
        now = ua.DateTime.now(UTC)
        data = ua.DataValue(value or ua.Variant(), quality, SourceTimestamp=now, ServerTimestamp=now)
        await self._server.write_attribute_value(self._id(path), data)

    def _id(self, path: str) -> ua.NodeId:
        return ua.NodeId(ua.String(path), ua.Int16(self._index))

    def _name(self, name: str) -> ua.QualifiedName:
        return ua.QualifiedName(name, self._index)

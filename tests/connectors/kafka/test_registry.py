import base64
import json
import time
from decimal import Decimal

import msgspec
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from driftwarden.connectors.kafka.registry import output_encoder, schema_lookup
from driftwarden.connectors.kafka.settings import KafkaSettings, RegistrySettings
from driftwarden.errors import UserError
from driftwarden.schemas.avro import RegistryUnavailable, schema_text
from driftwarden.schemas.encoding import decode_output
from tests.schemas.examples import ALERT, OUTPUTS, WHEN
from tests.schemas.registry import running_registry
from tests.stages.ingest.support import Message, ingest, through, updates

READING = {
    "type": "record",
    "name": "plant.Reading",
    "fields": [
        {"name": "machine", "type": "string"},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "flow", "type": ["null", "float"]},
        {"name": "level", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
    ],
}
DATUM = {"machine": "p", "ts": WHEN, "flow": None, "level": Decimal("1.25")}
GATEWAY = {"asset": "machine", "time": "ts", "values": "."}
EXPECTED = [("p", "flow", 1, None), ("p", "level", 1, 1.25)]


@pytest.fixture
def registry():
    with running_registry() as server:
        yield server


def settings(registry, **more):
    return KafkaSettings(
        namespace="ns", output_format="avro", registry=RegistrySettings(registry.url, **more)
    )


def confluent_writes(registry, schema=READING, datum=DATUM, **conf):
    context = SerializationContext("plant", MessageField.VALUE, [])
    serializer = AvroSerializer(SchemaRegistryClient({"url": registry.url}), json.dumps(schema), conf=conf)
    return Message(serializer(datum, context), headers=context.headers)


def test_a_foreign_schema_goes_through_the_mapping_and_is_fetched_once(registry):
    sent = confluent_writes(registry).value
    registry.requests.clear()
    assert through(GATEWAY, sent, sent, lookup=schema_lookup(settings(registry))) == (EXPECTED * 2, [])
    assert len(registry.requests) == 1


def test_the_id_can_be_in_a_header(registry):
    registry.add("plant-value", json.dumps(READING), guid="00000000-0000-0000-0000-000000000001")
    sent = confluent_writes(registry, **{"schema.id.serializer": header_schema_id_serializer})
    assert sent.headers and through(GATEWAY, sent, lookup=schema_lookup(settings(registry))) == (EXPECTED, [])


def test_our_own_schema_needs_no_mapping(registry):
    sample = {"asset": "p", "time": WHEN, "values": {"flow": None, "level": 1.25}, "label": ""}
    sent = confluent_writes(registry, json.loads(schema_text("Sample")), sample)
    assert updates(ingest(sent, lookup=schema_lookup(settings(registry)))[0]) == EXPECTED


def test_a_schema_can_refer_to_another(registry):
    body = confluent_writes(registry).value[5:]
    outer = {"type": "record", "name": "Envelope", "fields": [{"name": "after", "type": "plant.Reading"}]}
    references = [{"name": "plant.Reading", "subject": "plant-value", "version": 1}]
    registry.add("outer", json.dumps(outer), references=references)
    found = through(
        GATEWAY | {"items": "after"}, b"\0\0\0\0\2" + body, lookup=schema_lookup(settings(registry))
    )
    assert found == (EXPECTED, [])


@pytest.mark.parametrize(
    "fault",
    [
        (None, None),  # the connection is closed
        (500, {"error_code": 50001, "message": "Error in the backend data store"}),
        (503, "<html>down for maintenance</html>"),
        (401, {"error_code": 40101, "message": "Unauthorized"}),
        (403, {"error_code": 40301, "message": "Denied"}),
        (404, "<html>a proxy with no route</html>"),
        (200, "<html>log in</html>"),
        (200, {}),
    ],
)
def test_an_outage_makes_no_rejects_and_the_retry_succeeds(registry, fault):
    sent, lookup = confluent_writes(registry), schema_lookup(settings(registry))
    registry.fault = fault
    with pytest.raises(RegistryUnavailable, match=registry.url):
        through(GATEWAY, sent, lookup=lookup)
    registry.fault = None
    assert through(GATEWAY, sent, lookup=lookup) == (EXPECTED, [])


def test_a_schema_that_is_unknown_or_not_avro_makes_rejects(registry):
    registry.add("proto", "message A {}", schemaType="PROTOBUF")
    registry.add("broken", '{"type": "nonsense"}')
    sent = [b"\0\0\0\0%cx" % id for id in (1, 2, 9, 9)]
    _, reasons = through(GATEWAY, *sent, lookup=schema_lookup(settings(registry)))
    for words, reason in zip(
        ["only Avro", "not valid Avro", "no schema 9", "no schema 9"], reasons, strict=True
    ):
        assert words in reason
    assert len(registry.requests) == 3


def test_a_negative_id_is_refused_without_asking(registry):
    _, (reason,) = through(GATEWAY, b"\0\x80abcd", lookup=schema_lookup(settings(registry)))
    assert "no schema id" in reason and not registry.requests


@pytest.mark.parametrize(("status", "seconds"), [(404, 0), (400, 0), (403, 61), (500, 61), (None, 61)])
def test_an_id_that_a_working_registry_does_not_serve_ends_in_a_reject(
    registry, monkeypatch, status, seconds
):
    good, lookup, answer = confluent_writes(registry), schema_lookup(settings(registry)), registry.answer
    registry.answer = lambda path, body: (
        (status, {"error_code": status}) if "guids" in path else answer(path, body)
    )
    odd = Message(b"x", headers=[("__value_schema_id", b"\1" * 17)])
    if seconds:
        with pytest.raises(RegistryUnavailable):
            through(GATEWAY, odd, good, lookup=lookup)
        clock = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: clock() + seconds)
    found, (reason,) = through(GATEWAY, odd, good, lookup=lookup)
    assert found == EXPECTED and "01010101-0101" in reason


def test_an_outage_of_any_length_makes_no_rejects(registry, monkeypatch):
    sent, lookup, clock = confluent_writes(registry), schema_lookup(settings(registry)), time.monotonic
    registry.fault = (503, "down")
    for seconds in (0, 100, 100_000):
        monkeypatch.setattr(time, "monotonic", lambda seconds=seconds: clock() + seconds)
        with pytest.raises(RegistryUnavailable):
            through(GATEWAY, sent, lookup=lookup)


def test_confluents_deserializer_reads_our_outputs_even_if_they_are_written_in_an_outage(registry):
    encode = output_encoder(settings(registry))
    assert set(registry.subjects) == {
        f"ns.{name}-value" for name in ("alerts", "diagnoses", "status", "rejects")
    }
    registry.fault = (503, "")
    values = [encode(record) for record in OUTPUTS.values()]
    registry.fault = None
    read = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    for record, value in zip(OUTPUTS.values(), values, strict=True):
        datum = read(value, SerializationContext("ns.alerts", MessageField.VALUE))
        assert msgspec.convert(datum, type(record)) == record
        assert decode_output(type(record), value, schema_lookup(settings(registry))) == record


def test_a_site_that_forbids_registering(registry):
    with pytest.raises(UserError, match=r"Alert\.avsc registered as the subject ns\.alerts-value"):
        output_encoder(settings(registry, register=False))
    assert not registry.subjects
    expected = output_encoder(settings(registry))(ALERT)
    registry.requests.clear()
    assert output_encoder(settings(registry, register=False))(ALERT) == expected
    assert not any(path.endswith("/versions") for _, path, _ in registry.requests)
    registry.fault = (403, {"error_code": 40301, "message": "Denied"})
    with pytest.raises(UserError, match="register = false"):
        output_encoder(settings(registry))


def test_the_password_comes_from_the_environment_and_stays_out_of_errors(registry, monkeypatch):
    monkeypatch.delenv("DRIFTWARDEN_REGISTRY_PASSWORD", raising=False)
    with pytest.raises(UserError, match="DRIFTWARDEN_REGISTRY_PASSWORD"):
        schema_lookup(settings(registry, username="me"))
    monkeypatch.setenv("DRIFTWARDEN_REGISTRY_PASSWORD", "open:sesame")
    registry.fault = (401, {"error_code": 40101, "message": "Unauthorized"})
    with pytest.raises(RegistryUnavailable, match="username") as caught:
        schema_lookup(settings(registry, username="me"))(1)
    assert registry.requests[-1][2] == "Basic " + base64.b64encode(b"me:open:sesame").decode()
    assert "sesame" not in str(caught.value)
    with pytest.raises(ValueError, match="no user name or password"):
        RegistrySettings(registry.url.replace("//", "//me:sesame@"))

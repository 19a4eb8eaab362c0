"""A Schema Registry, through confluent-kafka's client: schemas to read with, and ids to write with."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import fastavro

from driftwarden.connectors.kafka.clients import tls_config
from driftwarden.connectors.kafka.settings import KafkaSettings, RegistrySettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.errors import UserError
from driftwarden.schemas.avro import RegistryUnavailable, Schema, SchemaLookup, schema_text
from driftwarden.schemas.encoding import encode_output
from driftwarden.schemas.records import Output

_TIMEOUT = 5  # seconds
_REMEMBER_REFUSALS = 10  # seconds, so that a run of bad messages costs one request
_PATIENCE = 60  # seconds, for a schema that fails while the registry otherwise answers
_LAST_ID = 2**31 - 1
_MOST_FAILING = 1000
_NEVER_SERVED = (400, 404, 405, 422, 501)
_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes for a subject, a version and a schema
_REFUSED = (401, 403, 409, 422)  # no login, no right, incompatible, read-only


def schema_lookup(kafka: KafkaSettings) -> SchemaLookup | None:
    """For `Ingest` and `decode_output`."""
    return Registry(kafka.registry).schema if kafka.registry else None


def output_encoder(kafka: KafkaSettings) -> Callable[[Output], bytes]:
    """Encodes as the settings say. With a registry, Avro is in Confluent's framing.

    The registry is asked now and never again, so an outage later on cannot hold up alerts.
    """
    ids: dict[type, int] = {}
    if kafka.output_format == "avro" and kafka.registry:
        registry, topics = Registry(kafka.registry), Topics(kafka.namespace).of_output
        ids = {kind: registry.id_of(kind.__name__, f"{topic}-value") for kind, topic in topics.items()}
    return lambda record: encode_output(record, kafka.output_format, ids.get(type(record)))


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        try:
            from confluent_kafka import schema_registry
        except ImportError as error:
            raise UserError("kafka.registry needs: pip install 'driftwarden[registry]'") from error
        self._library, self._settings = schema_registry, settings
        config = {"url": settings.url, "timeout": _TIMEOUT, "max.retries": 0, **tls_config(settings)}
        if settings.username:
            config["basic.auth.user.info"] = f"{settings.username}:{settings.password()}"
        self._client = schema_registry.SchemaRegistryClient(config)
        self._schemas: dict[int | str, Schema] = {}
        self._refusals: dict[int | str, str] = {}
        self._refusals_since = time.monotonic()
        self._failing_since: dict[int | str, float] = {}

    def schema(self, id: int | str) -> Schema:
        """A message is bad only if a registry that works does not serve its schema."""
        if id in self._schemas:
            return self._schemas[id]
        if time.monotonic() - self._refusals_since > _REMEMBER_REFUSALS:
            self._refusals, self._refusals_since = {}, time.monotonic()
        if id in self._refusals:
            raise UserError(self._refusals[id])
        try:
            self._schemas[id] = self._fetch_or_give_up(id)
        except RegistryUnavailable:
            raise
        except UserError as error:
            self._refusals[id] = str(error)
            raise
        return self._schemas[id]

    def id_of(self, name: str, subject: str) -> int:
        """The id of one of the project's schemas. It is registered under the subject, if that is allowed."""
        schema = self._library.Schema(schema_text(name), "AVRO")
        advice = (
            f"have driftwarden/schemas/avsc/{name}.avsc registered as the subject {subject}, "
            "and set kafka.registry.register = false"
        )
        with self._asking(advice, _REFUSED):
            if self._settings.register:
                return self._client.register_schema(subject, schema)
            return int(self._client.lookup_schema(subject, schema).schema_id or 0)

    def _fetch_or_give_up(self, id: int | str) -> Schema:
        """Registries answer an id that they cannot even parse in many ways, and some look like an outage."""
        try:
            return self._fetch(id)
        except RegistryUnavailable as failure:
            if not self._works():
                self._failing_since.clear()
                raise
            if len(self._failing_since) > _MOST_FAILING:
                self._failing_since.clear()
            waited = time.monotonic() - self._failing_since.setdefault(id, time.monotonic())
            if waited < _PATIENCE and getattr(failure.__cause__, "http_status_code", 0) not in _NEVER_SERVED:
                raise
            raise UserError(f"schema {id} cannot be had, though others can: {failure}") from failure

    def _works(self) -> bool:
        """Whether it says in its own words that it has no schema with the last of all ids."""
        try:
            self._fetch(_LAST_ID)
        except UserError as answer:
            return not isinstance(answer, RegistryUnavailable)
        return True

    def _fetch(self, id: int | str) -> Schema:
        with self._asking(f"it has no schema {id}"):
            found = (
                self._client.get_schema(id) if isinstance(id, int) else self._client.get_schema_by_guid(id)
            )
            if found.schema_str is None:
                self._client.clear_caches()  # or the client would repeat this answer for good
                raise ValueError("the answer holds no schema")
            texts = self._with_references(found, set())
        if found.schema_type not in (None, "AVRO"):
            raise UserError(f"schema {id} is {found.schema_type}, and only Avro can be read")
        named: dict[str, Any] = {}
        try:
            parsed = [fastavro.parse_schema(json.loads(text), named) for text in texts][-1]
        except Exception as error:  # fastavro has no one kind for a schema's faults
            raise UserError(f"schema {id} is not valid Avro: {error!r:.100}") from error
        return Schema(parsed.get("name", str(id)) if isinstance(parsed, dict) else str(id), parsed)

    def _with_references(self, schema: Any, seen: set[tuple[str, int]]) -> list[str]:
        """The texts of the schemas that this one names, then its own."""
        texts = []
        for reference in schema.references or ():
            if (key := (reference.subject, reference.version)) not in seen:
                seen.add(key)
                texts += self._with_references(self._client.get_version(*key).schema, seen)
        return [*texts, schema.schema_str]

    @contextmanager
    def _asking(self, advice: str, refused: tuple[int, ...] = ()) -> Iterator[None]:
        where = f"the Schema Registry at {self._settings.url}"
        try:
            yield
        except self._library.SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND or error.http_status_code in refused:
                raise UserError(f"{where} says {error.error_message!r:.200}: {advice}") from error
            hint = ": check kafka.registry.username and its password" * (error.http_status_code in (401, 403))
            raise RegistryUnavailable(f"{where} answers with HTTP {error.http_status_code}{hint}") from error
        except Exception as error:  # no connection, or an answer that is not a registry's
            raise RegistryUnavailable(f"{where} gives no usable answer ({error!s:.200})") from error

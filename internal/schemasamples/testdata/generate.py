"""Writes confluent.json: records made by Confluent's own serializers, and their schemas.

    pip install 'confluent-kafka[avro,json,protobuf,schemaregistry]' grpcio-tools
    python generate.py
"""
import base64, datetime, decimal, json, pathlib, sys, tempfile

import confluent_kafka
import google.type.date_pb2
import grpc_tools.protoc
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

here = pathlib.Path(__file__).resolve().parent
registry = SchemaRegistryClient.new_client({"url": "mock://"})
records = []


def sample(name, serializer, value, field=MessageField.VALUE):
    """Serializes value with its id in the payload, and again with it in a header."""
    for suffix, conf in ("", {}), (" by header", {"schema.id.serializer": header_schema_id_serializer}):
        headers = []
        data = serializer(conf)(value, SerializationContext(name.replace(" ", "-"), field, headers))
        records.append({
            "name": name + suffix,
            "key" if field == MessageField.KEY else "value": base64.b64encode(data).decode(),
            "headers": [{"key": k, "value": base64.b64encode(v).decode()} for k, v in headers],
        })


def referring(kind, text, name, referred):
    registry.register_schema(name, Schema(json.dumps(referred), kind))
    return Schema(json.dumps(text), kind, [SchemaReference(name, name, 1)])


def field(name, kind, logical=None, **more):
    return {"name": name, "type": {"type": kind, "logicalType": logical, **more} if logical else kind}


placed = datetime.datetime(2024, 1, 31, 9, 30, 0, 250000, datetime.timezone.utc)

avro = referring("AVRO", {"type": "record", "name": "Order", "namespace": "shop", "fields": [
    field("id", "long"), field("customer", "shop.Customer"), field("payer", ["null", "Customer"]),
    field("state", {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}),
    field("total", "bytes", "decimal", precision=9, scale=2), field("placed", "long", "timestamp-millis"),
    field("due", "int", "date"), field("slot", "long", "time-micros"), field("weight", "float"),
    field("gift", "boolean"), field("seal", "bytes"), field("items", {"type": "array", "items": "string"}),
    field("extra", {"type": "map", "values": ["null", "double"]}),
]}, "shop.Customer", {"type": "record", "name": "Customer", "namespace": "shop", "fields": [field("name", "string")]})
sample("avro", lambda conf: AvroSerializer(registry, avro, conf=conf), {
    "id": 2**53 + 1, "customer": {"name": 'Zoë "Z"\n'}, "payer": None, "state": "PAID",
    "total": decimal.Decimal("-12.50"), "placed": placed, "due": datetime.date(1969, 12, 31),
    "slot": datetime.time(17, 5, 0, 1), "weight": 0.1, "gift": True, "seal": b"\x00\xff",
    "items": ["tea", "cup"], "extra": {"tip": 1.5, "fee": None},
})
sample("avro key", lambda conf: AvroSerializer(registry, '"string"', conf=conf), "customer-17", MessageField.KEY)
sample("avro bytes", lambda conf: AvroSerializer(registry, '"bytes"', conf=conf), b"\x00\xffraw")

with tempfile.TemporaryDirectory() as out:
    packages = pathlib.Path(google.type.date_pb2.__file__).parents[2]
    grpc_tools.protoc.main(["protoc", f"-I{here}", f"-I{packages}", f"-I{packages}/grpc_tools/_proto",
                            f"--python_out={out}", "order.proto", "customer.proto"])
    sys.path.append(out)
    import order_pb2

order = order_pb2.Order(id=2**53 + 1, customer={"name": "Zoë"}, due={"year": 2024, "month": 2, "day": 29},
                        lines=[{"sku": "tea", "unit_count": 2}], notes={"door": "back"})
order.placed.FromDatetime(placed)
for name, message in ("protobuf", order), ("protobuf nested", order.lines[0]), ("protobuf second", order_pb2.Refund()):
    sample(name, lambda conf: ProtobufSerializer(type(message), registry, conf), message)

schema = referring("JSON", {
    "title": "Order", "type": "object", "required": ["id"],
    "properties": {"id": {"type": "integer", "minimum": 1}, "customer": {"$ref": "customer.json"}},
}, "customer.json", {"type": "object", "properties": {"name": {"type": "string"}}})
sample("json", lambda conf: JSONSerializer(schema, registry, conf=conf), {"id": 2**53 + 1, "customer": {"name": "Zoe"}})

schemas = []
for subject in sorted(registry.get_subjects()):
    found = registry.get_latest_version(subject)
    schemas.append({"subject": subject, "version": found.version, "id": found.schema_id, "guid": found.guid,
                    **found.schema.to_dict()})
(here / "confluent.json").write_text(json.dumps(
    {"made_by": "confluent-kafka " + confluent_kafka.__version__, "schemas": schemas, "records": records}, indent=1) + "\n")

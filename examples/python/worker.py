"""A Spout worker that writes each order to a ledger, one line of JSON each.

    spout run --group billing --topic orders --workers 4 --outstanding 16 \\
      -- python3 worker.py ledger.jsonl

Spout sends a line of JSON for each record, and wants a line back with its id.
"""

import base64
import json
import os
import sys


class BadOrder(Exception):
    """No retry can make this record right."""


def field(record, name):
    """Return a key or value as bytes, or None if it is null."""
    if name + "_base64" in record:
        return base64.b64decode(record[name + "_base64"])
    return None if record[name] is None else record[name].encode()


def handle(record, ledger):
    value = field(record, "value")
    if value is None:  # a tombstone
        return
    try:
        amount = json.loads(value)["amount"]
    except (ValueError, KeyError, TypeError) as error:
        raise BadOrder(f"not an order: {error!r}") from error

    # A crash can bring a record twice. In a database, make "id" a unique column.
    entry = {
        "id": record["idempotency_key"],
        "customer": (field(record, "key") or b"").decode(errors="backslashreplace"),
        "amount": amount,
        "worker": os.getpid(),
    }
    ledger.write(json.dumps(entry).encode() + b"\n")


def main():
    # Unbuffered: the work must be done before it is acked.
    with open(sys.argv[1], "ab", buffering=0) as ledger:
        for line in sys.stdin.buffer:  # ends when Spout stops
            record = json.loads(line)
            result = {"id": record["id"], "status": "ack"}
            try:
                handle(record, ledger)
            except BadOrder as error:
                result.update(status="permanent", error=str(error))
            except OSError as error:  # a full disk is not this record's fault
                result.update(status="unavailable", error=str(error))
            except Exception as error:
                result.update(status="fail", error=repr(error))
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()

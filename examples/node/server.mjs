// An endpoint for Spout that writes each order to a ledger, one line of JSON each.
//
//   node server.mjs ledger.jsonl 8080
//   spout run --group billing --topic orders --http http://127.0.0.1:8080/orders

import { appendFileSync, openSync } from "node:fs";
import { createServer } from "node:http";
import { unescape } from "node:querystring";
import { buffer } from "node:stream/consumers";

const [path, port = "8080"] = process.argv.slice(2);
const ledger = openSync(path, "a");

// The status is the record's fate: 2xx is done, 422 is a dead letter, 503 is an outage.
function handle(headers, body) {
  if (headers["spout-tombstone"]) return [204];
  let amount;
  try {
    ({ amount } = JSON.parse(body));
  } catch (error) {
    return [422, `not an order: ${error.message}`];
  }
  if (amount === undefined) return [422, "not an order: it has no amount"];

  // A crash can bring a record twice. In a database, make "id" a unique column.
  const entry = {
    id: headers["idempotency-key"],
    customer: unescape(headers["spout-key"] ?? ""),
    amount,
    worker: process.pid,
  };
  try {
    appendFileSync(ledger, JSON.stringify(entry) + "\n");
  } catch (error) {
    return [503, error.message]; // a full disk is not this record's fault
  }
  return [204];
}

const server = createServer(async (request, response) => {
  if (request.method !== "POST" || request.url !== "/orders") return response.writeHead(404).end();
  try {
    const [status, reason] = handle(request.headers, await buffer(request));
    response.writeHead(status).end(reason);
  } catch (error) {
    response.writeHead(500).end(error.message);
  }
});
server.listen(Number(port), "127.0.0.1", () => console.log(`listening on port ${server.address().port}`));

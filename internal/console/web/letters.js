import { get } from "./api.js";
import { propose } from "./dialog.js";
import { h } from "./dom.js";
import { count, number, timestamp } from "./format.js";
import { button, disclosure, empty, facts, field, inline, notice, pill, recordFacts, recordLink, select } from "./parts.js";
import { adjust, go, link } from "./route.js";

export const title = () => "Dead letters";

const kindOf = ({ error, origin_topic, origin_group }) => ({ error, origin_topic, origin_group });

export async function load(params, signal) {
  const listed = await get("topics", {}, signal);
  const topic = params.topic ?? listed.topics.find((t) => t.dead_letters)?.topic;
  if (!topic) return listed;
  const [summary, latest] = await Promise.all([get("dead-letters/summary", { topic }, signal), get("dead-letters", { topic, ...kindOf(params) }, signal)]);
  return { ...summary, topics: listed.topics, topic, latest };
}

export function view(data, params) {
  const { topic, topics } = data;
  const options = [...topics.filter((t) => t.dead_letters), ...topics.filter((t) => !t.dead_letters)].map((t) => [t.topic, t.topic]);
  const pending = data.letters - data.replayed;
  return [
    h("div.title",
      h("div", h("h1", "Dead letters"), topic && h("p.sub", `${count(data.letters, "letter")} · ${number(pending)} not replayed`)),
      h("div.actions",
        field("Topic", select({ value: topic ?? "", "data-search": true, onchange: (e) => go("dead-letters", { topic: e.target.value }) }, topic ? options : [["", "Choose…"], ...options])),
        pending > 0 && button("Replay all…", () => replay(topic, {})))),
    !topic ? empty("No dead-letter topic found", "No topic is named like one (dlq, dlt or dead). Choose it above, or start the console with ", h("code", "--dlq TOPIC"), ".")
      : data.letters === 0 ? empty("No dead letters", h("code", topic), " is empty. Records that run out of attempts will show here, grouped by error.")
      : [kinds(data, params), letters(data, params)],
  ];
}

const replay = (topic, choice) => propose("Replay dead letters", "Replay", { action: "replay", topic, ...choice });

function kinds({ topic, errors, ungrouped }, params) {
  const chosen = (kind) => Object.entries(kindOf(kind)).every(([name, text]) => (params[name] ?? "") === text);
  return h("section",
    h("div.head", h("h2", "By error")),
    h("div.card", h("table.kinds",
      h("thead", h("tr", h("th", "Error"), h("th.number", "Letters"), h("th.number.wide", "Replayed"), h("th.wide", "Last failure (UTC)"), h("th", h("span.unseen", "Actions")))),
      h("tbody", errors.map((kind) => h("tr", { key: JSON.stringify(kindOf(kind)), class: chosen(kind) && "chosen" },
        h("td.name",
          h("a", { href: link("dead-letters", { topic, ...kindOf(kind) }), "data-row": true }, h("code", kind.error || "(no error text)")),
          h("div.hint", [kind.origin_group, kind.origin_topic].filter(Boolean).join(" reading "))),
        h("td.number", number(kind.letters)),
        h("td.number.wide", number(kind.replayed)),
        h("td.wide.nowrap", timestamp(kind.last)),
        h("td.number", kind.replayed < kind.letters ? button("Replay…", () => replay(topic, kindOf(kind)), { class: "small" }) : pill("good", "Replayed"))))))),
    ungrouped > 0 && notice("info", `${count(ungrouped, "more letter")} had errors of too many kinds to list.`));
}

function letters({ topic, latest }, params) {
  const filtered = Object.values(kindOf(params)).some(Boolean);
  return h("section",
    h("div.head", h("h2", filtered ? "Letters with this error" : "Latest letters"),
      h("p.hint", `${number(latest.letters.length)} of ${number(latest.matching)} `, filtered && h("a", { href: link("dead-letters", { topic }) }, "Show all errors"))),
    latest.letters.length === 0
      ? empty("No letter matches", "Retention may have removed them.")
      : h("ul.card.rows", latest.letters.map((l) => letter(topic, l, params))));
}

function letter(topic, l, params) {
  const id = `${l.partition}-${l.offset}`;
  const summary = [
    h("span.time", timestamp(l.timestamp)), h("span.key", inline(l.key)), h("span.text", h("code", l.error)),
    h("span.tag", l.replayed && pill("good", "Replayed")),
  ];
  const origin = l.origin_partition != null && l.origin_offset != null
    ? h("a", { href: recordLink(l.origin_topic, l.origin_partition, l.origin_offset) }, `${l.origin_topic}:${l.origin_partition} offset ${l.origin_offset}`)
    : l.origin_topic;
  return disclosure(id, params.open === id, (open) => adjust({ topic, open }), summary, () => [
    facts(
      ["Error", h("code.error", l.error), l.attempts > 0 && h("p.hint", `after ${count(l.attempts, "attempt")}`)],
      origin && ["From", origin, l.origin_group && [", read by ", h("a", { href: link("group", { name: l.origin_group }) }, l.origin_group)]],
      ...recordFacts(l),
      l.stack_trace && ["Stack trace", h("pre", { tabindex: 0 }, l.stack_trace)]),
    !l.replayed && button("Replay this letter…", () => replay(topic, { partition: l.partition, offset: l.offset, origin_group: l.origin_group })),
  ]);
}

import { get, query } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, timestamp } from "./format.js";
import { disclosure, empty, facts, failure, field, form, inline, input, recordFacts, recordLink, select } from "./parts.js";
import { adjust, current, go, link } from "./route.js";

export const title = ({ topic }) => topic ?? "Records";

export async function load({ topic, partition, from, before, search }, signal, previous) {
  const listed = await get("topics", {}, signal);
  if (!topic) return listed;
  try {
    const asked = { topic, partition, from, before, search };
    const page = await get("records", asked, signal);
    // New records must not push away the one that is being read.
    const reading = previous?.asked === query(asked) && previous.page.records.some((r) => idOf(r) === current().params.open);
    return { ...page, topics: listed.topics, asked: query(asked), page: reading ? previous.page : page };
  } catch (error) {
    // The form stays, so that the mistake can be put right.
    if (error.status !== 400 && error.status !== 404) throw error;
    return { ...listed, error };
  }
}

const idOf = (record) => `${record.partition}-${record.offset}`;

export function view({ topics, page, error }, params) {
  if (!params.topic) return topicList(topics, params);
  const { topic, partition = "", from = "", search = "" } = params;
  const partitions = topics.find((t) => t.topic === topic)?.partitions ?? 0;
  const submit = (values) => go("records", { topic, ...values, partition: values.partition || (partitions === 1 && values.from ? 0 : null) });
  const turn = (label, place) => h("a.button.small", { href: link("records", { topic, partition: partition || 0, search, ...place }) }, label);
  return [
    h("div.title", h("div", h("h1", h("a.crumb", { href: link("records") }, "Records"), h("span.name", topic)), h("p.sub", count(partitions, "partition")))),
    form("form.controls", submit,
      field("Partition", select({ name: "partition", value: partition }, [["", "All"], ...Array.from({ length: partitions }, (_, i) => [String(i), i])])),
      field("From", input({ name: "from", value: from, placeholder: "latest, earliest, an offset, 2h ago" })),
      field("Containing", input({ name: "search", type: "search", value: search, "data-search": true, placeholder: "Text in a key, value or header" })),
      h("button", { type: "submit" }, "Show")),
    error && failure(error),
    page && h("section",
      h("div.head", h("h2", page.backwards ? "Newest first" : "Oldest first"),
        h("p.hint", search ? `${count(page.records.length, "record")} of ${count(page.searched, "record")} searched` : count(page.records.length, "record"), " · times in UTC")),
      page.records.length === 0
        ? empty("No records", search ? "None of those searched contains that text." : "There are none here yet. New ones show as they are written.")
        : h("ul.card.rows", page.records.map((r) => record(topic, r, params))),
      h("div.pager", page.older != null && turn("Older", { before: page.older }), page.newer != null && turn("Newer", { from: page.newer }))),
  ];
}

function record(topic, r, params) {
  const summary = [
    h("span.time", timestamp(r.timestamp)), h("span.key", inline(r.key)),
    h("span.text", inline(r.value && { ...r.value, text: r.value.text.slice(0, 300) }, "tombstone")), h("span.tag", `${r.partition} @ ${r.offset}`),
  ];
  return disclosure(idOf(r), params.open === idOf(r), (open) => adjust({ open }), summary, () =>
    facts(
      ["Place", h("a", { href: recordLink(topic, r.partition, r.offset) }, `${topic}:${r.partition} offset ${r.offset}`), r.value && ` · ${bytes(r.value.size)}`],
      ...recordFacts(r)));
}

function topicList(topics, { filter = "" }) {
  const mostRows = 500;
  const rows = topics.filter((t) => t.topic.toLowerCase().includes(filter.trim().toLowerCase()));
  return [
    h("div.title",
      h("div", h("h1", "Records"), h("p.sub", "Choose a topic. Reading joins no group and commits nothing.")),
      input({ type: "search", "data-search": true, value: filter, placeholder: "Filter topics", "aria-label": "Filter topics", oninput: (e) => adjust({ filter: e.target.value }) })),
    topics.length === 0 ? empty("No topics yet", "To create one: ", h("code", "spout topics create orders"))
      : rows.length === 0 ? empty("No topic matches", "No name contains ", h("code", filter), ".")
      : h("div.card", h("table",
          h("thead", h("tr", h("th", "Topic"), h("th.number", "Partitions"))),
          h("tbody", rows.slice(0, mostRows).map((t) => h("tr", { key: t.topic },
            h("td.name", h("a", { href: link("records", { topic: t.topic }), "data-row": true }, t.topic)), h("td.number", t.partitions)))))),
    rows.length > mostRows && h("p.hint", `These are the first ${mostRows} of ${count(rows.length, "topic")}. Filter to find the others.`),
  ];
}

import { get, settings } from "./api.js";
import { lagChart, states, strip } from "./charts.js";
import { propose, proposeReset } from "./dialog.js";
import { h } from "./dom.js";
import { catchUp, count, duration, number, rate, sentence } from "./format.js";
import { button, empty, facts, healthPill, inline, notice, pill, recordLink, value } from "./parts.js";
import { link } from "./route.js";

export const section = "groups";
export const title = ({ name }) => name ?? "Group";
export const load = ({ name, page }, signal) => get("group", { name, page }, signal);

export function view(g) {
  return [
    h("div.title",
      h("div",
        h("h1", h("a.crumb", { href: link("groups") }, "Groups"), h("span.name", g.group), healthPill(g.health)),
        h("p.sub", [count(g.member_count, "member"), count(g.partition_count, "partition"), g.state, g.unfinished == null && "no Spout checkpoints"].filter(Boolean).join(" · "))),
      h("div.actions",
        canChange(g) && g.paused_count > 0 && pauseButton(g, true, {}, "the group"),
        canChange(g) && g.paused_count < g.partition_count && pauseButton(g, false, {}, "the group"),
        g.partition_count > 0 && button("Reset offsets…", () => proposeReset(g.group, g.topics)))),
    g.error && notice("bad", sentence(g.error)),
    g.health === "outage" && notice("bad", "The downstream looks to be out, so the breaker is open: only probes are sent, and no attempt is spent."),
    h("div", g.notes.map((note) => notice("warn", note))),
    h("section.card.overview", figures(g), lagChart(g.history, g.unfinished != null)),
    g.stuck.length > 0 && stuckRecords(g),
    partitions(g),
    g.members.length > 0 && members(g),
  ];
}

// A stopped Spout group is changed through its checkpoints.
const canChange = (g) => g.live || (g.member_count === 0 && g.unfinished != null);

function pauseButton(g, paused, scope, what, props) {
  const verb = paused ? "Resume" : "Pause";
  return button(verb + "…", () => propose(`${verb} ${what}`, verb, { action: verb.toLowerCase(), group: g.group, ...scope }), { "aria-label": `${verb} ${what}`, ...props });
}

function figures(g) {
  const figure = (name, label, text, hint) => h("div", h("dt", label), h("dd", { "data-figure": name, class: /^\D\D/.test(text) && "words" }, text), h("dd.hint", hint));
  return h("dl.figures",
    figure("lag", "Lag", number(g.lag), "as Kafka counts it"),
    figure("unfinished", "Unfinished", number(g.unfinished), g.unfinished == null ? "known with Spout only" : "the work that is left"),
    figure("rate", "Finishing", rate(g.trend?.finished_per_second), g.trend ? `${rate(g.trend.produced_per_second)} coming in` : "measuring…"),
    figure("catch-up", "Catches up in", catchUp(g), "at these rates"));
}

function stuckRecords(g) {
  return h("section",
    h("div.head", h("h2", "Stuck records"), g.stuck_count > g.stuck.length && h("p.hint", `The longest stuck of ${number(g.stuck_count)}`)),
    g.stuck.map((s) => stuckRecord(g, s)));
}

function stuckRecord(g, s) {
  const place = `${s.topic}:${s.partition} offset ${s.offset}`;
  const request = { group: g.group, topic: s.topic, partition: s.partition, offset: s.offset };
  const story = {
    failing: s.attempts > 0 ? `has failed ${count(s.attempts, "time")} in ${duration(s.seconds)}` : `has been failing for ${duration(s.seconds)}`,
    hung: `has been in its handler for ${duration(s.seconds)}`,
    parked: "is a dead letter, and its key waits until it is replayed or discarded",
    stalled: `is where the commit has stood for at least ${duration(s.seconds)}`,
  }[s.reason];
  return h("article.card.stuck", { key: place },
    h("div.head",
      h("p", h("a", { href: recordLink(s.topic, s.partition, s.offset), "data-row": true }, place), " ", story),
      canChange(g) && h("div.actions",
        g.live && ["failing", "parked"].includes(s.reason) && button("Retry now…", () => propose("Retry a record now", "Retry", { action: "retry", ...request })),
        button("Skip…", () => propose("Skip a record", "Skip", { action: "skip", ...request }), { class: "primary" }))),
    h("div.columns",
      facts(
        s.error ? ["Error", h("code.error", s.error)] : s.reason === "failing" && ["Error", h("em", "the checkpoint has no room for its text")],
        s.record && ["Key", inline(s.record.key)],
        s.behind > 0 && ["Behind it", `about ${count(s.behind, "record")} of this key`],
        s.member && ["Member", h("code", s.member)]),
      s.record && facts(["Value", value(s.record.value)])));
}

function partitions(g) {
  if (g.partitions.length === 0) return !g.error && empty("No partitions", "The group has no commits, and none of its members has been assigned a partition.");
  // Only members can tell which records are running.
  const drawn = g.unfinished == null ? ["waiting"] : states.filter((state) => state !== "running" || g.live);
  const page = (n, label) => n >= 1 && n <= g.pages && h("a.button.small", { href: link("group", { name: g.group, page: n }) }, label);
  return h("section",
    h("div.head", h("h2", "Partitions"), h("ul.legend", drawn.map((state) => h("li", h(`i.swatch.${state}`), sentence(state).slice(0, -1))))),
    h("ul.card.partitions", g.partitions.map((p) => partition(g, p))),
    g.pages > 1 && h("div.pager", h("span.hint", `Page ${g.page} of ${g.pages}, worst first`), page(g.page - 1, "Previous"), page(g.page + 1, "Next")),
    g.unfinished != null && g.member_count > 0 && !g.live && h("p.hint",
      settings.ops_topic ? ["No member reports to ", h("code", settings.ops_topic), ". Give them that ops topic"] : ["Give the members and the console an ", h("code", "--ops-topic")],
      " to see what is running, and to skip, pause or reset without a stop."));
}

function partition(g, p) {
  const name = `${p.topic}:${p.partition}`;
  const from = p.lag > 0 ? Math.max(p.committed, p.start) : null;
  const blank = p.error ?? (p.committed == null ? "No commit" : p.committed > p.end ? "The commit is past the end" : "Caught up");
  const counts = states.filter((state) => p.strip[state] > 0).map((state) => `${number(p.strip[state])} ${state}`);
  return h("li", { key: name },
    h("div.name", h("a", { href: link("records", { topic: p.topic, partition: p.partition, from }), title: p.owner, "data-row": true }, name), p.paused && pill("warn", "Paused")),
    h("div.track",
      p.strip.cells.length > 0 ? strip(p.strip) : h("div.strip.blank", blank),
      h("div.ends", h("span", "committed ", number(p.committed)), h("span.counts", counts.join(" · ")), h("span", "end ", number(p.end)))),
    h("div.lag", h("b", number(p.lag)), h("span.hint", " lag")),
    canChange(g) && pauseButton(g, p.paused, { topic: p.topic, partition: p.partition }, name, { class: "small" }));
}

function members(g) {
  return h("section",
    h("div.head", h("h2", "Members"), g.member_count > g.members.length && h("p.hint", `The first ${g.members.length} of ${number(g.member_count)}`)),
    h("div.card", h("table",
      h("thead", h("tr", h("th", "Member"), h("th.wide", "Client"), h("th.wide", "Host"), h("th.number", "Partitions"))),
      h("tbody", g.members.map((m) => h("tr", { key: m.id },
        h("td", h("code", m.instance_id ?? m.id)), h("td.wide", m.client_id), h("td.wide", m.host), h("td.number", number(m.partitions))))))));
}

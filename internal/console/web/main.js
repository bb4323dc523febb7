// Shows the view that the address names, and keeps it up to date.
import { get, hasToken, setToken, settings } from "./api.js";
import * as dialog from "./dialog.js";
import { h, render } from "./dom.js";
import { clock, sentence } from "./format.js";
import * as group from "./group.js";
import * as groups from "./groups.js";
import { showHelp, toggleTheme } from "./keys.js";
import * as letters from "./letters.js";
import { button, field, form, input, notice, pill } from "./parts.js";
import * as records from "./records.js";
import { current, link } from "./route.js";

const views = new Map([["groups", groups], ["group", group], ["dead-letters", letters], ["records", records]]);
const sections = [["groups", "Groups"], ["dead-letters", "Dead letters"], ["records", "Records"]];
const main = document.getElementById("main");

// data is the view's last good answer, and error why there is no newer one.
let data, error, timer, asking, place;

async function poll() {
  clearTimeout(timer);
  asking?.abort();
  const mine = (asking = new AbortController());
  const { view, params } = current();
  let loaded, failed;
  try {
    // After a failure the console may have been started anew, with other flags.
    if (!settings.interval_seconds || error) Object.assign(settings, { ops_topic: null }, await get("console", {}, mine.signal));
    if (!views.has(view)) throw Object.assign(new Error("the console has no such page"), { status: 404 });
    loaded = await views.get(view).load(params, mine.signal, data);
  } catch (e) {
    failed = e;
  }
  if (mine.signal.aborted) return;
  error = failed;
  data = loaded ?? ([401, 404].includes(error.status) ? null : data);
  if (error?.status !== 401) timer = setTimeout(() => document.hidden || poll(), 1000 * (settings.interval_seconds ?? 2));
  draw();
}

function draw() {
  const { view, params } = current();
  const problem = error?.message ?? data?.problem;
  document.title = `${views.get(view)?.title(params) ?? "Not found"} · Spout`;
  render(document.getElementById("top"), topBar(views.get(view)?.section ?? view, problem));
  render(main,
    h("div", { role: "status" }, data && problem && notice("bad", sentence(problem), ` This is the reading of ${clock(data.at)} UTC; the console keeps trying.`)),
    h("div.view", { key: place }, data ? views.get(view).view(data, params) : error ? errorView() : h("p.loading", "Reading Kafka…")));
}

function topBar(section, problem) {
  const icon = (d) => h("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("circle", { cx: 8, cy: 8, r: 6.5 }), h("path", { d }));
  const lost = problem && error?.status !== 404;
  return h("div.bar",
    h("a.brand", { href: link("groups") }, h("img", { src: "assets/icon.svg", alt: "" }), "Spout"),
    h("nav", { "aria-label": "Sections" }, sections.map(([name, label]) => h("a", { href: link(name), "aria-current": name === section && "page" }, label))),
    h("div.status",
      h("code.cluster", settings.cluster),
      settings.allow_writes === false && pill("quiet", "Read-only"),
      settings.interval_seconds && (lost ? pill("bad", "Not live") : pill("good", "Live")),
      button(icon("M8 1.5a6.5 6.5 0 0 1 0 13z"), toggleTheme, { class: "icon", title: "Light or dark", "aria-label": "Switch between light and dark" }),
      button("?", showHelp, { class: "icon wide", title: "Keyboard", "aria-label": "Keyboard shortcuts" })));
}

function errorView() {
  if (error.status === 401) return tokenForm();
  const missing = error.status === 404 || error.status === 400;
  return h("div.empty", { role: "alert" },
    h("h1", missing ? "Not found" : error.status ? "Kafka cannot be read" : "No connection"),
    h("p", sentence(error.message)),
    missing ? h("a.button", { href: link("groups") }, "All groups") : h("p.hint", "The console keeps trying."));
}

function tokenForm() {
  const submit = ({ token }) => {
    setToken(token.trim());
    poll();
  };
  return h("div.empty",
    h("h1", "This console needs its token"),
    h("p", { role: "alert" }, hasToken() ? "That token was refused." : "Whoever started the console has it. It is kept in this tab only."),
    form("form.controls", submit, field("Token", input({ name: "token", type: "password", required: true, "data-search": true })), h("button.primary", { type: "submit" }, "Open")));
}

function navigate() {
  const { view, params } = current();
  const before = place;
  // Within one group or topic the old content stays until the new has come, and so does the keyboard's place.
  place = JSON.stringify([view, params.name, params.topic]);
  if (dialog.isOpen()) dialog.close();
  if (place !== before) {
    data = error = null;
    draw();
    scrollTo(0, 0);
    if (before) main.focus({ preventScroll: true });
  }
  poll();
}

addEventListener("hashchange", navigate);
addEventListener("redraw", draw);
addEventListener("refresh", poll);
document.addEventListener("visibilitychange", () => document.hidden || poll());
navigate();

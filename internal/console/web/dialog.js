// Every change goes through this dialog: a preview first, and then a second press to execute it.
import { post, settings } from "./api.js";
import { h, render } from "./dom.js";
import { number } from "./format.js";
import { button, command, failure, field, form, input, notice, select } from "./parts.js";
import { refresh } from "./route.js";

const element = document.getElementById("dialog");

// state is replaced on each opening and each edit, by which a late answer knows that it is not wanted.
let state = null;

element.oncancel = (event) => state?.executing && event.preventDefault();

export const isOpen = () => element.open;
export const close = () => element.close();

export function show(title, ...content) {
  state = null;
  open(frame(title, content, button("Close", close)));
}

function open(content) {
  render(element);
  render(element, content);
  if (!element.open) element.showModal();
}

const frame = (title, content, ...buttons) => [h("h2", { id: "dialog-title" }, title), h("div.content", content), h("div.buttons", buttons)];

// propose previews a request at once. verb is the label of the button that executes it.
export function propose(title, verb, request) {
  state = { title, verb };
  open(view());
  preview(request);
}

const scenarios = {
  earliest: { label: "The start of the log" },
  latest: { label: "The end of the log" },
  time: { label: "A time", name: "Time (UTC)", example: "2h ago, or 2025-01-31 09:30" },
  offset: { label: "An offset", name: "Offset", example: "1200" },
  shift: { label: "Back or forward", name: "Records", example: "-100" },
};

export function proposeReset(group, topics) {
  const choice = { topic: "", partition: "", to: "earliest", value: "" };
  const edit = (name) => ({
    name,
    value: choice[name],
    oninput(event) {
      choice[name] = event.target.value;
      change({ title: state.title, verb: state.verb, form: state.form });
    },
  });
  const submit = () => {
    const partition = choice.topic && choice.partition !== "" ? Number(choice.partition) : null;
    preview({ action: "reset", group, ...choice, partition });
  };
  const resetForm = () => {
    const scenario = scenarios[choice.to];
    return form("form.controls", submit,
      field("Topic", select(edit("topic"), [["", "All topics"], ...topics.map((topic) => [topic, topic])])),
      choice.topic !== "" && field("Partition", input({ ...edit("partition"), class: "narrow", type: "number", min: 0, max: 2 ** 31 - 1, placeholder: "All" })),
      field("Move to", select(edit("to"), Object.entries(scenarios).map(([to, { label }]) => [to, label]))),
      Boolean(scenario.name) && field(scenario.name, input({ ...edit("value"), required: true, placeholder: scenario.example })),
      h("button", { type: "submit", disabled: state.executing }, "Preview"));
  };
  state = { title: "Reset offsets", verb: "Reset", form: resetForm };
  open(view());
}

function change(next) {
  state = next;
  render(element, view());
  // A button that went away must not take the keyboard with it.
  if (element.open && !element.contains(document.activeElement)) element.querySelector(".buttons button:enabled")?.focus();
  return next;
}

async function preview(request) {
  const base = { title: state.title, verb: state.verb, form: state.form };
  const asked = change({ ...base, waiting: "Working out what would happen…" });
  const result = await post("previews", request).then((preview) => ({ preview }), (error) => ({ error }));
  if (state === asked) change({ ...base, ...result });
}

async function execute() {
  const { title, verb, preview } = state;
  change({ title, verb, preview, executing: true, waiting: "Waiting for it to be confirmed…" });
  const result = await post(`previews/${preview.id}/execute`).then((outcome) => ({ outcome }), (error) => ({ error }));
  // The result is shown even if the dialog was forced shut meanwhile: it may hold an undo.
  if (!element.open) element.showModal();
  change({ title, ...result });
  refresh();
}

const warnings = (list = []) => list.map((text) => notice("warn", text));

function table({ columns, rows, more_rows: more }) {
  const filled = columns.map((_, i) => i).filter((i) => rows.some((row) => row[i] !== ""));
  const numeric = (i) => ({ class: rows.every((row) => /^[\d,–]+$/.test(row[i])) && "number" });
  return h("div.scroll", { tabindex: 0 },
    h("table",
      h("thead", h("tr", filled.map((i) => h("th", numeric(i), columns[i])))),
      h("tbody", rows.map((row) => h("tr", filled.map((i) => h("td", numeric(i), row[i])))))),
    more > 0 && h("p.hint", `and ${number(more)} more`));
}

function view() {
  const { title, verb, form, waiting, executing, preview, outcome, error } = state;
  const content = [
    form?.(),
    h("div.result", { "aria-live": "polite" },
      preview && [
        h("p.lead", preview.summary),
        warnings(preview.warnings),
        preview.rows && table(preview),
        preview.command && command("In a terminal", preview.command),
        !settings.allow_writes && notice("info", "This console is read-only. Start it with ", h("code", "--allow-writes"), " to make changes here."),
      ],
      outcome && [notice(outcome.partial ? "bad" : "good", outcome.summary), warnings(outcome.warnings), outcome.undo && command("To undo it", outcome.undo)],
      error && failure(error),
      waiting && h("p.hint", waiting)),
  ];
  return frame(title, content,
    button(preview?.id ? "Cancel" : "Close", close, { disabled: executing }),
    Boolean(preview?.id) && button(verb, execute, { class: "primary", disabled: executing, "data-execute": true }));
}

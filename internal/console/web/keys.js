import * as dialog from "./dialog.js";
import { h } from "./dom.js";
import { facts } from "./parts.js";
import { go } from "./route.js";

const themeKey = "spout-theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(themeKey) ?? "";

// The choice is kept only while it differs from the system's.
export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem(themeKey, root.dataset.theme);
}

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(0, Math.min(rows.length - 1, rows.indexOf(document.activeElement) + by))]?.focus();
}

const shortcuts = new Map([
  ["g", ["Groups", () => go("groups")]],
  ["d", ["Dead letters", () => go("dead-letters")]],
  ["r", ["Records", () => go("records")]],
  ["/", ["Filter or search", () => document.querySelector("[data-search]")?.focus()]],
  ["j", ["Next row; Enter opens it", () => step(1)]],
  ["k", ["Previous row", () => step(-1)]],
  ["t", ["Light or dark", toggleTheme]],
  ["?", ["This list", showHelp]],
]);

export function showHelp() {
  dialog.show("Keyboard", h("div.keys", facts(...[...shortcuts].map(([key, [label]]) => [key, label]), ["Esc", "Close a dialog, or leave a field"])));
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || dialog.isOpen()) return;
  if (event.target.matches("input, select")) {
    if (event.key !== "Escape") return;
    event.preventDefault();
    document.getElementById("main").focus({ preventScroll: true });
  } else if (shortcuts.has(event.key)) {
    event.preventDefault();
    shortcuts.get(event.key)[1]();
  }
});

// The only code that writes to the page. Strings become text nodes and attribute
// values, never markup. Elements are updated in place, so that focus, selection
// and what is being typed outlast each refresh.

const svgTags = new Set(["svg", "path", "rect", "line", "circle", "title"]);

// Characters that would hide, or reorder the text around them.
const invisible = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g;
const reveal = (text) => text.replace(invisible, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));

// h describes an element: h("a.button", { href }, "text").
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Described(tag, props, flatten(children));
}

class Described {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

// What is left out keeps its place as an empty text, so its siblings keep theirs.
const flatten = (children) =>
  children.flat(Infinity).map((child) => (child instanceof Described ? child : child == null || child === false ? "" : reveal(String(child))));

export function render(parent, ...children) {
  update(parent, flatten(children));
}

const shown = new WeakMap();
const identity = (child, i) => (typeof child === "string" ? `text ${i}` : `${child.tag} ${child.props.key === undefined ? i : "key " + child.props.key}`);

function update(parent, children) {
  const wanted = new Set(children.map(identity));
  const nodes = new Map();
  for (const node of [...parent.childNodes]) {
    const id = shown.get(node)?.id;
    if (wanted.has(id) && !nodes.has(id)) nodes.set(id, node);
    else node.remove();
  }
  let next = parent.firstChild;
  children.forEach((child, i) => {
    const id = identity(child, i);
    const node = nodes.get(id) ?? create(child);
    nodes.delete(id);
    if (node === next) next = next.nextSibling;
    else place(parent, node, next);
    if (typeof child !== "string") {
      update(node, child.children);
      setProps(node, shown.get(node)?.props ?? {}, child.props);
    } else if (node.data !== child) {
      node.data = child;
    }
    shown.set(node, { id, props: child.props });
  });
}

function create(child) {
  if (typeof child === "string") return document.createTextNode("");
  return svgTags.has(child.tag) ? document.createElementNS("http://www.w3.org/2000/svg", child.tag) : document.createElement(child.tag);
}

function place(parent, node, before) {
  const focused = node.contains(document.activeElement) && document.activeElement;
  parent.insertBefore(node, before);
  if (focused) focused.focus({ preventScroll: true });
}

function setProps(node, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (value === before[name] || name === "key") continue;
    if (name.startsWith("on")) node[name] = typeof value === "function" ? value : null;
    else if (name === "value" && node.tagName !== "OPTION") node.value = value ?? "";
    else if (name === "left") node.style.left = value;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}

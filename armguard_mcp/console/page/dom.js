// Text reaches the page only through textContent. The content security policy forbids every way to parse markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** Writes only a change, so that a selection survives and a screen reader is not told twice. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Shows this text, or hides the node if there is none. */
export function reveal(node, text) {
  write(node, text ?? "");
  node.hidden = !text;
}

/** Every time on the page is in UTC, as in the audit log and the guard's prompts. */
export const clockTime = (timestamp) => `${timestamp.slice(11, 19)}Z`;

// Builds and updates elements. A string only ever becomes a text node, never markup.

const SVG = "http://www.w3.org/2000/svg";
// Control characters, and those that would reorder the text around a name.
const UNSEEN = /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

export function visible(text) {
  return text.replace(UNSEEN, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

export function span(style, ...children) {
  return html("span", { class: style }, ...children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity).filter(Boolean)) {
    element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

// Changes only what differs, so that a selection and the scroll position outlast an update.
export function update(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, place) => {
    const old = present[place];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!old.isEqualNode(node)) alter(old, node);
  });
  for (const old of present.slice(wanted.length)) old.remove();
}

function alter(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  update(old, [...node.childNodes]);
}

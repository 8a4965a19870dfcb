// Building elements. A string only ever becomes a text node, never markup.

// What takes no room, passes for a space, or changes the direction of what follows.
const UNSEEN = /((?:(?! )[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

/**
 * An element, from a name such as `p.note.quiet`, optional properties, and children.
 * `onclick` and the like are listeners, `style` is an object, and the rest are attributes.
 */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (isAbsent(value)) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  return append(element, children);
}

/** Replaces an element's children. */
export function fill(element, ...children) {
  element.replaceChildren();
  return append(element, children);
}

/** Adds nodes, text, and lists of them. `null`, `undefined` and `false` add nothing. */
export function append(element, ...children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (!isAbsent(child)) appendText(element, String(child));
  }
  return element;
}

/** The address of a view. It is all in the fragment, so no search reaches a proxy's log. */
export function route(path, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return `#/${path}${query.size ? `?${query}` : ""}`;
}

/** Shows a view, afresh if it is showing already. */
export function go(address = location.hash) {
  if (address === location.hash) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}

function isAbsent(value) {
  return value === null || value === undefined || value === false;
}

function appendText(element, text) {
  text.split(UNSEEN).forEach((part, index) => {
    if (index % 2 === 0) return part && element.append(part);
    const mark = h("span.unseen", { title: "Characters that would otherwise be invisible" });
    mark.textContent = Array.from(part, codePoint).join(" ");
    element.append(mark);
  });
}

function codePoint(character) {
  return `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}

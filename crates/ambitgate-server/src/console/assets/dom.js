// Building elements. A string only ever becomes a text node, never markup.

// What takes no room, passes for a space, or changes the direction of what follows.
export const UNSEEN =
  /((?:(?! )[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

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

/** As `fill`, but a node that would not change stays, with its focus, selection and listeners. */
export function update(element, ...children) {
  merge(element, h("div", children));
  return element;
}

/** Makes `items` the children of `list`. Those that are there, in the same order, do not move. */
export function arrange(list, items) {
  const wanted = new Set(items);
  for (const child of [...list.children]) if (!wanted.has(child)) child.remove();
  items.reduceRight((next, item) => {
    if (item.parentNode !== list) list.insertBefore(item, next);
    return item;
  }, null);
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

function merge(element, model) {
  const [present, wanted] = [[...element.childNodes], [...model.childNodes]];
  if (present.length !== wanted.length) return element.replaceChildren(...wanted);
  present.forEach((node, place) => {
    if (node.cloneNode().isEqualNode(wanted[place].cloneNode())) merge(node, wanted[place]);
    else node.replaceWith(wanted[place]);
  });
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

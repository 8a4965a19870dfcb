// A call's arguments, shown so that a person approves exactly what will run.

import { UNSEEN, h } from "./dom.js";

/** A new line counts for this many characters. */
const LINE = 60;
/** Beyond this many characters, an element for each piece would take too long to lay out. */
const COLOURED_CHARACTERS = 20_000;
/** A run of whole lines, or else a part of one line. */
const BLOCK = /[^]{1,4000}(?:\n|$)|[^]{1,4000}/gu;
/** Deeper lines are indented no further, or their spaces would outnumber all else. */
const MAX_INDENT = 32;

/** A number as it was written. As a double, a long account number would lose its last digits. */
class Digits {
  constructor(text) {
    this.text = text;
  }
}

/** A reviver for `JSON.parse`. */
export function keepDigits(_key, value, context) {
  if (typeof value !== "number") return value;
  if (!context) throw new Error("this browser is too old to show numbers exactly");
  return new Digits(context.source);
}

/** The start of `value` that fits in `room` characters, and whether that is all of it. */
export function renderStart(value, room) {
  const nodes = [];
  spell(value, "", (text, role) => {
    if (room <= 0) return false;
    const kept = text.slice(0, room);
    if (role === "line") nodes.push(h("br"), kept);
    else nodes.push(role ? h(`bdi.${role}`, { dir: "ltr" }, kept) : kept);
    return (room -= role === "line" ? LINE : text.length) > 0;
  });
  return { nodes, isWhole: room > 0 };
}

/**
 * All of `value`. A large one is plain text, in blocks that are laid out as they come into view,
 * and has its number of `lines`.
 */
export function renderWhole(value) {
  const { nodes, isWhole } = renderStart(value, COLOURED_CHARACTERS);
  if (isWhole) return { nodes };
  const pieces = [];
  spell(value, "", (text, role) => pieces.push(role === "line" ? `\n${text}` : text));
  const escaped = pieces.join("").replace(new RegExp(UNSEEN, "gu"), escapeUnseen);
  const blocks = escaped.match(BLOCK).map((textContent) => {
    const lines = Math.max(textContent.split("\n").length, textContent.length / 100);
    const block = h("div.block", { style: { containIntrinsicHeight: `auto ${lines}lh` } });
    return Object.assign(block, { textContent });
  });
  return { nodes: blocks, lines: escaped.split("\n").length };
}

/** As JSON spells them. A line break here is one that `spell` added. */
function escapeUnseen(run) {
  return run.replace(/[^\n]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Gives `add` the text and the role of each piece of indented JSON, until it returns false. */
function spell(value, indent, add) {
  if (value instanceof Digits) return add(value.text, "literal");
  if (typeof value === "string") return spellText(value, add);
  if (value === null || typeof value !== "object") return add(String(value), "literal");
  const isList = Array.isArray(value);
  const [items, keys] = isList ? [value] : [Object.values(value), Object.keys(value)];
  const inner = indent.length < MAX_INDENT ? `${indent}  ` : indent;
  const member = (item, place) =>
    (place === 0 || add(",")) &&
    add(inner, "line") &&
    (isList || (add(JSON.stringify(keys[place]), "name") && add(": "))) &&
    spell(item, inner, add);
  return (
    add(isList ? "[" : "{") &&
    items.every(member) &&
    (items.length === 0 || add(indent, "line")) &&
    add(isList ? "]" : "}")
  );
}

/** Each line break stays an escape, and also starts a line, so that a script can be read. */
function spellText(text, add) {
  return text.split("\n").every((line, place, lines) => {
    const [start, end] = [place === 0 ? '"' : "", place === lines.length - 1 ? '"' : "\\n"];
    const spelled = start + JSON.stringify(line).slice(1, -1) + end;
    return (place === 0 || add("", "line")) && add(spelled, "string");
  });
}

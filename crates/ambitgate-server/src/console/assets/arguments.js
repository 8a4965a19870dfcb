// A call's arguments, shown so that a person approves exactly what will run.

import { h } from "./dom.js";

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

/** The pieces of indented JSON, each `[text, role]`. */
export function* spell(value, indent = "") {
  if (value instanceof Digits) return yield [value.text, "literal"];
  if (typeof value === "string") return yield* spellText(value);
  if (value === null || typeof value !== "object") return yield [String(value), "literal"];
  const isList = Array.isArray(value);
  const entries = Object.entries(value);
  yield [isList ? "[" : "{"];
  for (const [place, [key, item]] of entries.entries()) {
    if (place > 0) yield [","];
    yield [`${indent}  `, "line"];
    if (!isList) yield* [[JSON.stringify(key), "name"], [": "]];
    yield* spell(item, `${indent}  `);
  }
  if (entries.length > 0) yield [indent, "line"];
  yield [isList ? "]" : "}"];
}

/** Each line break stays an escape, and also starts a line, so that a script can be read. */
function* spellText(text) {
  const lines = text.split("\n");
  for (const [place, line] of lines.entries()) {
    const [start, end] = [place === 0 ? '"' : "", place === lines.length - 1 ? '"' : "\\n"];
    if (place > 0) yield ["", "line"];
    yield [start + JSON.stringify(line).slice(1, -1) + end, "string"];
  }
}

/** The first of `pieces` that fit in `room` characters, where a new line counts for many. */
export function clip(pieces, room) {
  const kept = [];
  for (const [text, role] of pieces) {
    kept.push([text.slice(0, room), role]);
    room -= role === "line" ? 60 : text.length;
    if (room <= 0) return { kept, isWhole: false };
  }
  return { kept, isWhole: true };
}

export function render(pieces) {
  const piece = ([text, role]) => {
    if (role === "line") return [h("br"), text];
    return role ? h(`bdi.${role}`, { dir: "ltr" }, text) : text;
  };
  return Array.from(pieces, piece);
}

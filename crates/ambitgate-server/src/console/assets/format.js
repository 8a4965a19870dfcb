// Numbers and times as they are shown. Times are in UTC, like the journal's.

import { h, update } from "./dom.js";

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const RELATIVE = new Intl.RelativeTimeFormat("en");
const MONTH_DAY = new Intl.DateTimeFormat("en", {
  month: "short",
  day: "numeric",
  timeZone: "UTC",
});

export const DAY = 86_400_000;

export function number(value) {
  return value.toLocaleString("en");
}

export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function dollars(value) {
  // A model call may cost far less than a cent, so two figures always show.
  const digits = {
    maximumFractionDigits: value > 0 ? Math.max(2, Math.ceil(1 - Math.log10(value))) : 2,
  };
  return value.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export function duration(milliseconds) {
  const [unit, amount] = largestUnit(milliseconds / 1000);
  return count(Math.round(amount * 10) / 10, unit);
}

export function instant(time) {
  return h("time", { datetime: time, title: time }, time.slice(0, 19).replace("T", " "));
}

export function day(time) {
  return h("time", { datetime: time, title: time }, time.slice(0, 10));
}

export function monthDay(date) {
  return MONTH_DAY.format(date);
}

/** Such as `in 4 minutes` or `2 days ago`. */
export function relative(time) {
  return h("time.relative", { datetime: time, title: time }, fromNow(time));
}

/** Brings every relative time on the page up to date. */
export function refreshTimes() {
  for (const time of document.querySelectorAll("time.relative")) {
    update(time, fromNow(time.dateTime));
  }
}

function fromNow(time) {
  const [unit, amount] = largestUnit((Date.parse(time) - Date.now()) / 1000);
  return RELATIVE.format(Math.round(amount), unit);
}

function largestUnit(seconds) {
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? UNITS.at(-1);
  return [unit, seconds / size];
}

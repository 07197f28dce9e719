// The small things that every page of the console is made of.

import { el } from "../site.js";
import { address } from "./api.js";

const TONES = {
  good: ["delivered", "answered", "accepted", "up"],
  warn: ["waiting", "throttled", "not_sent", "paused"],
  doubt: ["in_doubt", "unknown"],
  bad: ["failed", "expired", "refused", "down"],
  busy: ["pending", "running", "in_flight"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const spelled = (name) => name.replaceAll("_", " ");
export const capital = (words) => words.charAt(0).toUpperCase() + words.slice(1);
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const placeOf = ({ channel, chat }) => (chat ? `${channel}:${chat}` : channel);
export const listAddress = (filter) => address("/deliveries", filter);

/** An element with a class. */
export const box = (tag, className, ...children) => el(tag, { className }, ...children);
export const muted = (...children) => box("span", "muted", ...children);
export const badge = (state) => box("span", `badge ${toneOf(state)}`, spelled(state));
export const link = (href, ...children) => el("a", { href }, ...children);
export const storyLink = (id, ...children) => link(`/deliveries/${id}`, ...children);
export const card = (title, ...children) =>
  el("section", { className: "card", ariaLabel: title }, el("h2", {}, title), ...children);

export function lasting(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${seconds.toFixed(seconds % 1 ? 1 : 0)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`.replace(" 0 s", "");
  if (whole < 172800) return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`.replace(" 0 min", "");
  return `${Math.round(whole / 86400)} days`;
}

/** A time of day, with the date unless it is today. */
export function clock(at, { seconds = true } = {}) {
  const date = new Date(at);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const time = { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined, hourCycle: "h23" };
  return date.toLocaleString([], { ...day, ...time });
}

export const moment = (at) => el("time", { dateTime: at, title: new Date(at).toString() }, clock(at));

/** "in 3 min 2 s" or "5 s ago". It keeps itself up to date. */
export const relative = (at) => tick(el("time", { className: "relative", dateTime: at }));

function tick(time) {
  const ahead = (new Date(time.dateTime) - Date.now()) / 1000;
  const span = lasting(Math.max(1, Math.round(Math.abs(ahead))));
  time.textContent = ahead > 0 ? `in ${span}` : `${span} ago`;
  return time;
}
setInterval(() => document.querySelectorAll("time.relative").forEach(tick), 1000);

/** Why a post is not delivered, and when that will change. */
export function why(post) {
  const next = post.not_before ?? post.retry_at;
  return (post.reason || next) && box("span", `why ${toneOf(post.state)}`, post.reason, next && `${post.reason ? ", " : ""}next try `, next && relative(next));
}

const painted = new WeakMap();

/** Redraws only if `data` has changed, and keeps the keyboard where it was. */
export function paint(container, data, draw) {
  const written = JSON.stringify(data);
  if (painted.get(container) === written) return;
  painted.set(container, written);
  const identity = (each) => `${each.closest("[data-key]")?.dataset.key} ${each.tagName} ${each.ariaLabel ?? each.href ?? each.textContent}`;
  const focused = container.contains(document.activeElement) && identity(document.activeElement);
  container.replaceChildren(...[draw(data)].flat(2).filter(Boolean));
  const controls = focused ? [...container.querySelectorAll("a, button, input, select, [tabindex]")] : [];
  controls.find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}

/** Tells one row from another, for `paint`. */
export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

/** Buttons of which one is chosen. `choices` maps values to labels. */
export function switcher(ariaLabel, choices, chosen, choose) {
  const buttons = Object.entries(choices).map(([value, label]) =>
    el("button", { type: "button", ariaPressed: String(value === chosen), onclick: () => choose(value) }, label),
  );
  return el("div", { className: "switcher", role: "group", ariaLabel }, ...buttons);
}

export const searchField = () =>
  el("input", { id: "search", type: "search", name: "text", ariaLabel: "Search", placeholder: "Search by text, id or message id  ( / )", autocomplete: "off" });

let toastTimer;
export function toast(text, tone = "") {
  const element = Object.assign(document.getElementById("toast"), { textContent: text, className: tone });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), tone ? 12000 : 5000);
}

/** A modal question. Gives whether the person agreed. */
export function ask(title, content, agree) {
  const buttons = el("footer", {}, el("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, agree ? "Back" : "Close"), agree);
  const form = el("form", {}, el("h2", {}, title), ...content, buttons);
  const dialog = el("dialog", { ariaLabel: title }, form);
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close("agreed");
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    };
  });
}

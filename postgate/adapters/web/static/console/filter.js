// The list's filter. The address is its only state, so a link shows another person the same list.

import { el } from "../site.js";
import { get } from "./api.js";
import { box, listAddress, searchField } from "./parts.js";

const KINDS = ["answer", "message", "prompt", "notice", "file", "commentary", "fragment", "progress"];
const TIMES = ["15m", "1h", "today", "yesterday", "7d"];
const FIELDS = ["text", "channel", "chat", "sender", "since", "until", "kind"];

export const written = () => Object.fromEntries(new URLSearchParams(location.search));
export const listed = () => (written().of === "turns" ? "turns" : "posts");

/** As the API takes it. Progress bubbles are left out unless they are asked for. */
export function filter() {
  const given = written();
  const chosen = Object.fromEntries(FIELDS.filter((name) => given[name]).map((name) => [name, given[name]]));
  const several = (name) => given[name]?.split(",").filter(Boolean) ?? [];
  if (listed() === "turns") return { ...chosen, kind: [], state: several("state"), outcome: several("outcome") };
  const kind = given.kind === "any" ? [] : given.kind ? several("kind") : KINDS.slice(0, -1);
  return { ...chosen, kind, state: several("state") };
}

export function narrow(more) {
  const next = listAddress({ ...written(), ...more });
  if (next === location.pathname + location.search) return;
  history.pushState(null, "", next);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function filterForm() {
  const options = (values) => values.map((value) => new Option(value));
  const [channels, times] = [el("datalist", { id: "channels" }), el("datalist", { id: "times" }, ...options(TIMES))];
  const field = (label, placeholder, list) => {
    const input = el("input", { name: label.toLowerCase(), placeholder, autocomplete: "off" });
    if (list) input.setAttribute("list", list.id);
    return el("label", {}, label, input);
  };
  const kind = el("label", {}, "Kind", el("select", { name: "kind", ariaLabel: "Kind" }, new Option("all but progress", ""), ...options(["any", ...KINDS])));
  const fields = box("div", "fields", field("Channel", "any", channels), field("Chat", "any"), field("Sender", "any"), field("Since", "2h, yesterday…", times), field("Until", "now", times), kind);
  const more = el("button", { type: "button", className: "narrow-only", ariaExpanded: "false" }, "Filters");
  more.onclick = () => (more.ariaExpanded = String(more.ariaExpanded !== "true"));
  const form = el("form", { className: "filter", role: "search" }, searchField(), more, fields, channels, times, el("button", { hidden: true }));

  form.onchange = form.onsubmit = form.elements.text.onsearch = (event) => {
    event.preventDefault();
    narrow(Object.fromEntries(FIELDS.map((name) => [name, form.elements[name].value.trim()])));
  };
  function fill() {
    const given = written();
    const select = form.elements.kind;
    if (given.kind && ![...select.options].some(({ value }) => value === given.kind)) select.add(new Option(given.kind));
    for (const name of FIELDS) form.elements[name].value = given[name] ?? "";
    kind.hidden = listed() === "turns";
    const count = FIELDS.slice(1).filter((name) => given[name]).length;
    more.textContent = count ? `Filters (${count})` : "Filters";
  }
  addEventListener("popstate", fill);
  fill();
  get("status").then((status) => channels.append(...options(status.channels.map(({ name }) => name))), () => {});
  return form;
}

// Posts or turns that match a filter, and verbs on a selection or on all of them.

import { el } from "../site.js";
import { apiAddress, get, keepFresh, refresh, session } from "./api.js";
import { eraseButton } from "./erase.js";
import { filter, filterForm, listed, narrow, written } from "./filter.js";
import { ask, badge, box, clock, counted, keyed, link, listAddress, moment, muted, paint, placeOf, spelled, storyLink, switcher, toneOf, why } from "./parts.js";
import { VERBS, verbButton } from "./verbs.js";

const PAGE = 50;
const SEARCH = { rows: 1000, calls: 10 }; // one stretch of a search that no index helps
const GROUPS = {
  posts: ["state", ["delivered", "pending", "waiting", "in_doubt", "failed", "expired", "cancelled"]],
  turns: ["outcome", ["answered", "running", "failed", "stopped", "silent"]],
};
const USUALLY = { retry: "has failed, has expired or is in doubt", settle: "is in doubt", resume: "is paused" };

const selected = new Set();
const parts = {};
let page = null; // {items, next}, and `longer` once it goes past the first page
let tally = { counts: {} };

export function showDeliveries(main) {
  document.title = "Deliveries · postgate";
  for (const name of ["controls", "chips", "hint", "bulk", "rows", "more"]) parts[name] = box("div", name);
  parts.rows.role = "list";
  const list = box("div", "card list", parts.bulk, parts.rows, parts.more);
  main.append(box("header", "heading", el("h1", {}, "Deliveries"), parts.controls), filterForm(), parts.hint, parts.chips, list);
  addEventListener("popstate", () => {
    page = null;
    lookUp(written().text);
    refresh();
  });
  addEventListener("stale", () => selected.clear());
  lookUp(written().text);
  keepFresh(load, { held: () => selected.size || page?.longer || written().text });
}

async function load(overtaken) {
  draw();
  try {
    const loaded = await Promise.all([read({ items: [] }, overtaken), get(`counts/${listed()}`, filter())]);
    if (overtaken() || selected.size) return;
    [page, tally] = loaded;
  } catch (refusal) {
    if (!overtaken()) page ??= { items: [], refused: true };
    throw refusal;
  } finally {
    draw();
  }
}

/** Another page's worth after `from`. A search may take several calls to find it. */
async function read(from, overtaken) {
  let { items, next } = from;
  for (let call = 0; call < SEARCH.calls && !overtaken(); call++) {
    const more = await get(listed(), { ...filter(), after: next, limit: call ? SEARCH.rows : PAGE });
    [items, next] = [[...items, ...more.items], more.next];
    if (!next || items.length >= from.items.length + PAGE) break;
  }
  return { items, next, longer: Boolean(from.next) || items.length > PAGE };
}

/** What was typed may be an id of some kind. */
async function lookUp(text = "") {
  parts.hint.replaceChildren();
  if (!/^\S+$/.test(text) || !/\d|^[tp]_/.test(text)) return;
  const { channel, chat } = written();
  const found = await get("find", { id: text, channel, chat }).catch((refusal) => refusal);
  if (written().text !== text) return;
  if (found.id?.startsWith(text)) return location.replace(`/deliveries/${found.id}`);
  const as = (name) => link(listAddress({ ...written(), text: "", [name]: text }), `a ${name}`);
  const answer = found.id ? ["That id belongs to ", storyLink(found.id, found.id), "."] : [found.message];
  parts.hint.append(el("p", {}, ...answer), el("p", {}, "Try it as ", as("chat"), " or as ", as("sender"), "."));
}

function draw() {
  const view = [location.search, Boolean(localStorage.hideText)];
  paint(parts.controls, view, controls);
  paint(parts.chips, [view, tally], chips);
  paint(parts.bulk, [view, selected.size, page?.items.length], bulk);
  paint(parts.rows, [view, page?.items], () => page?.items.map(row));
  paint(parts.more, [view, page], more);
  for (const each of parts.rows.querySelectorAll("[type=checkbox]")) each.checked = selected.has(each.value);
}

function controls() {
  const download = (format, label) => el("a", { className: "button", href: apiAddress(`exports/${listed()}`, { ...filter(), format }), title: "Export all that match" }, label);
  const hide = () => {
    localStorage.hideText = localStorage.hideText ? "" : "yes";
    draw();
  };
  return [
    switcher("List", { posts: "Posts", turns: "Turns" }, listed(), (of) => narrow({ of: of === "turns" ? of : "", state: "", outcome: "", kind: "" })),
    el("button", { ariaPressed: String(Boolean(localStorage.hideText)), onclick: hide }, "Hide text"),
    download("csv", "CSV"),
    download("jsonl", "JSONL"),
    eraseButton({ tenant: session.tenant, ...written() }),
  ];
}

function chips() {
  const [field, names] = GROUPS[listed()];
  const chosen = filter()[field];
  const chip = (name) => {
    const count = tally.counts[name];
    const toggled = chosen.includes(name) ? chosen.filter((each) => each !== name) : [...chosen, name];
    const figure = count !== undefined && el("b", {}, count.toLocaleString(), count === tally.up_to && "+");
    const properties = { className: `chip ${count === 0 ? "plain" : toneOf(name)}`, ariaLabel: spelled(name), ariaDescription: figure ? figure.textContent : null, ariaPressed: String(chosen.includes(name)) };
    return el("button", { ...properties, onclick: () => narrow({ [field]: toggled.join() }) }, spelled(name), figure);
  };
  return [names.map(chip), location.search && link("/deliveries", "Clear the filter")];
}

const target = (item) => (listed() === "posts" ? item.id : item.post_id);

function select(ids, on) {
  for (const id of ids) on ? selected.add(id) : selected.delete(id);
  draw();
}

function bulk() {
  if (!page?.items.length) return null;
  const ids = page.items.map(target).filter(Boolean).slice(0, 1000);
  const all = el("input", { type: "checkbox", ariaLabel: "Select all", checked: selected.size >= ids.length && selected.size > 0, onchange: () => select(all.checked ? ids : [...selected], all.checked) });
  const buttons = (targets, className) => box("div", `verbs ${className}`, ...Object.keys(VERBS).map((verb) => verbButton(verb, () => targets(verb))));
  if (selected.size) return [all, box("span", "words", el("b", {}, `${selected.size} selected`), muted(" · not refreshing")), buttons(() => ({ ids: [...selected] }), "by-key")];
  const live = !(page.longer || written().text);
  const count = box("span", "words muted", counted(page.items.length, listed().slice(0, -1)), page.next && " so far", live && box("span", "live", "live"));
  const filtered = session.may_write && listed() === "posts" && location.search;
  return [session.may_write && all, count, filtered && muted("All that match:"), filtered && buttons(confirmFilter, "")];
}

async function confirmFilter(verb) {
  const { label, does } = VERBS[verb];
  const asked = filter();
  const facts = Object.entries(asked).flatMap(([name, value]) => (value.length ? [el("dt", {}, name), el("dd", {}, [value].flat().join(", "))] : []));
  const which = asked.state.length ? "" : ` and ${USUALLY[verb] ?? "is still owed"}`;
  const content = [el("p", {}, `This acts on every post that matches${which}, on this page or not.`), box("dl", "facts", ...facts), box("p", "muted", does)];
  return (await ask(`${label} all that match?`, content, box("button", "primary", `${label} all`))) && { filter: asked };
}

function row(item) {
  const isPost = listed() === "posts";
  const id = target(item);
  const tick = el("input", { type: "checkbox", value: id ?? "", disabled: !id, ariaLabel: `Select ${item.id}`, onchange: () => select([id], tick.checked) });
  const state = isPost ? item.state : (item.outcome === "answered" && item.post_state) || item.outcome || "running";
  const open = Object.assign(storyLink(item.id, (!localStorage.hideText && item.excerpt) || item.id), { className: "open said" });
  const about = isPost ? [item.kind, item.attempts > 1 && counted(item.attempts, "attempt")] : [`${item.sender} → ${item.agent}`];
  const cells = [
    session.may_write && tick,
    badge(state),
    box("div", "words", open, el("small", {}, isPost ? why(item) : item.cause && box("span", `why ${toneOf(state)}`, item.cause))),
    box("span", "about muted", about.filter(Boolean).join(" · ")),
    Object.assign(link(listAddress({ of: written().of, channel: item.channel, chat: item.chat }), placeOf(item)), { className: "place", title: "Only this chat" }),
    moment(item.opened_at ?? item.started_at),
  ];
  return keyed(item.id, el("div", { className: "row", role: "listitem" }, ...cells));
}

function more() {
  if (!page) return box("p", "muted", written().text ? "Searching…" : "Loading…");
  if (page.refused) return box("p", "muted", "The list could not be loaded.");
  if (!page.next) return !page.items.length && box("p", "muted", location.search ? "Nothing matches." : "Nothing has been sent yet.");
  const button = el("button", {}, "Show more");
  button.onclick = async () => {
    const from = Object.assign(page, { longer: true });
    button.ariaBusy = "true";
    const longer = await read(from, () => page !== from).finally(() => (button.ariaBusy = null));
    if (page === from) page = longer;
    draw();
  };
  const reached = page.next.replace(/(....)(..)(..)T(..)(..)(..).*/, "$1-$2-$3T$4:$5:$6Z");
  return [button, muted(`Read back to ${clock(reached)}.`)];
}

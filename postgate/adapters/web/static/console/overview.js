// How things stand, and what needs a person.

import { el } from "../site.js";
import { address, get, keepFresh, post, refresh } from "./api.js";
import { charts } from "./charts.js";
import { badge, box, capital, card, counted, keyed, link, listAddress, moment, muted, paint, placeOf, relative, searchField, spelled, storyLink, switcher, why } from "./parts.js";
import { action, channelButton, verbButton } from "./verbs.js";

const PERIODS = { "1h": "1 hour", "6h": "6 hours", "24h": "24 hours", "7d": "7 days" };
const STUCK = { state: "failed,expired,in_doubt", since: "7d" };
const UNANSWERED = { outcome: "failed", since: "7d" };
const SHOWN = 5;

export function showOverview(main) {
  document.title = "Overview · postgate";
  const given = new URLSearchParams(location.search);
  const view = { period: given.get("period") ?? "1h", channel: given.get("channel") };
  const change = (more) => {
    history.replaceState(null, "", address("/overview", Object.assign(view, more)));
    refresh();
  };
  const search = el("form", { role: "search" }, searchField());
  search.onsubmit = (event) => {
    event.preventDefault();
    location.assign(listAddress({ text: search.elements.text.value.trim() }));
  };
  const [chartCards, updateCharts] = charts();
  const [controls, left, right] = [box("div", "controls"), box("div", "stack"), box("div", "stack")];
  main.append(box("header", "heading", el("h1", {}, "Overview"), search, controls), box("div", "charts", ...chartCards), box("div", "columns", left, right));

  keepFresh(async (overtaken) => {
    const [status, activity, stuck, unanswered, pairings, actions] = await Promise.all([
      get("status"),
      get("activity", view),
      get("posts", { ...STUCK, kind: "answer,message,prompt,file,notice", limit: SHOWN }),
      get("turns", { ...UNANSWERED, limit: SHOWN }),
      get("pairings"),
      get("actions", { limit: SHOWN }),
    ]);
    if (overtaken()) return;
    updateCharts(activity, view.channel);
    paint(controls, [view, status.channels.map(({ name }) => name)], ([, names]) => [
      el("select", { ariaLabel: "Channel in the charts", onchange: ({ target }) => change({ channel: target.value }) }, new Option("All channels", ""), ...names.map((name) => new Option(name, name, false, name === view.channel))),
      switcher("Period", PERIODS, view.period, (period) => change({ period })),
    ]);
    const { channels, replicas, old_transaction, ...owed } = status;
    const strangers = pairings.filter(({ role }) => !role);
    paint(left, [stuck, unanswered, owed, strangers], () => [stuckCard(stuck, unanswered), strangers.length && pairingCard(strangers), backlogCard(owed), floodCard(owed.flood_waits)]);
    paint(right, [channels, replicas, old_transaction?.pid, actions], () => [channelCard(channels), replicas.length && replicaCard(status), actionCard(actions)]);
  });
}

const began = (item) => item.opened_at ?? item.started_at;
const lines = (items, none) => (items.length ? box("ul", "lines", ...items) : box("p", "muted", none));
const line = (key, ...children) => keyed(key, el("li", {}, ...children));
const words = (...children) => box("div", "words", ...children);

/** For a post, or for a turn that has failed. */
function troubleLine(item, ...more) {
  const open = Object.assign(storyLink(item.id, (!localStorage.hideText && item.excerpt) || item.id), { className: "open said" });
  const reason = item.state ? why(item) : box("span", "why bad", `The agent gave no answer: ${item.cause}`);
  const about = el("small", {}, muted(placeOf(item), " · ", relative(began(item)), reason && " · "), reason);
  return Object.assign(line(item.id, badge(item.state ?? item.outcome), words(open, about), ...more), { className: "row" });
}

function stuckCard(posts, turns) {
  const latest = [...posts.items, ...turns.items].sort((a, b) => Date.parse(began(b)) - Date.parse(began(a))).slice(0, SHOWN);
  const row = (item) => troubleLine(item, ["failed", "expired"].includes(item.state) && verbButton("retry", () => ({ ids: [item.id] })));
  const lists = box(
    "div",
    "controls muted",
    posts.items.length && link(listAddress(STUCK), "All such posts"),
    turns.items.length && link(listAddress({ of: "turns", ...UNANSWERED }), "All failed turns"),
  );
  return card("Needs attention", lines(latest.map(row), "Nothing of the last 7 days has failed or is in doubt."), latest.length && lists);
}

function backlogCard({ backlog, oldest_undelivered }) {
  const figure = (count, label, href) => el(href ? "a" : "div", href ? { href } : {}, el("strong", {}, count.toLocaleString()), muted(label));
  const figures = box(
    "div",
    "figures",
    ...["pending", "waiting", "in_doubt"].map((state) => figure(backlog.posts[state] ?? 0, spelled(state), listAddress({ state, kind: "any" }))),
    figure(backlog.running_turns, "turns running", listAddress({ of: "turns", outcome: "running" })),
    figure(backlog.waiting_messages, "messages queued"),
  );
  const oldest = oldest_undelivered ? [troubleLine(oldest_undelivered)] : [];
  return card("Backlog", figures, el("h3", {}, "Oldest undelivered answer"), lines(oldest, "No answer is owed."));
}

function floodCard(waits) {
  const row = ({ channel, chat, until }) =>
    line(until, words(link(listAddress({ channel, chat }), chat ? placeOf({ channel, chat }) : `All of ${channel}`)), el("span", {}, "until ", moment(until), muted(", ", relative(until))));
  return card("Flood waits", lines(waits.map(row), "No platform has asked for a wait."));
}

function pairingCard(strangers) {
  const row = ({ code, name, sender, channel }) => {
    const role = el("select", { ariaLabel: "Role" }, ...["user", "approver", "admin"].map((each) => new Option(each)));
    const approve = action("Approve", () => post(`pairings/${code}/approve`, { role: role.value }).then(() => `Approved ${name || sender}.`));
    return line(code, el("code", {}, code), words(box("span", "said", name), el("small", {}, muted(`${sender} on ${channel}`))), approve && role, approve);
  };
  return card("Waiting to pair", lines(strangers.map(row)));
}

function channelCard(channels) {
  const row = ({ name, receiving, sending, trouble, paused_at }) => {
    const doing = [receiving && "receiving", sending && !paused_at && "sending"].filter(Boolean).join(" and ");
    const state = paused_at ? "paused" : trouble || !doing ? "down" : "up";
    const about = el("small", {}, trouble ? box("span", "error", trouble) : muted(doing), paused_at && muted(" · paused ", relative(paused_at)));
    return line(name, badge(state), words(link(listAddress({ channel: name }), name), about), channelButton(name, paused_at ? "resume" : "pause"));
  };
  return card("Channels", lines(channels.map(row), "There are no channels."));
}

function replicaCard({ replicas, old_transaction: old }) {
  const row = ({ name, alive, started_at, status }) => {
    const troubles = Object.entries(status.agents).filter(([, trouble]) => trouble);
    const about = el("small", {}, muted(alive ? "started " : "not answering; started ", relative(started_at)));
    return line(name, badge(alive ? "up" : "down"), words(name, about, ...troubles.map(([agent, trouble]) => box("small", "error", `Agent ${agent}: ${trouble}`))));
  };
  const warning = old && `A transaction (pid ${old.pid}) has been open for over ${counted(Math.floor(old.age_s / 60), "minute")}. It holds back vacuum, which slows delivery.`;
  return card("Replicas", lines(replicas.map(row)), warning && box("p", "why warn", warning));
}

function actionCard(actions) {
  const row = (each) => {
    const summary = capital(each.summary);
    return line(each.at, words(each.subject ? storyLink(each.subject, summary) : summary, el("small", {}, muted(each.channel && `${placeOf(each)} · `, relative(each.at)))));
  };
  return card("Who did what", lines(actions.map(row), "No operator has acted yet."));
}

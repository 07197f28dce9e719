// A turn drawn against time: a lane for the person, the agent, each post and flood control.

import { el } from "../site.js";
import { box, capital, lasting, toneOf } from "./parts.js";

const TICKS_APART = 20; // percent
const time = (at) => Date.parse(at) / 1000;

/** `point` is called with the number of the event that a mark stands for. */
export function waterfall(story, point) {
  const now = Math.max(Date.now() / 1000, time(story.entries.at(-1).at)); // this clock may be behind
  const lanes = lanesOf(story, now);
  const instants = lanes.flatMap(({ marks }) => marks.flatMap(({ from, to = from }) => [from, to]));
  const place = scale(instants);
  const start = Math.min(...instants);

  const draw = ({ from, to, className, title, seq }) => {
    const width = to === undefined ? "" : `width: ${place.get(to) - place.get(from)}%`;
    const label = to !== undefined && place.get(to) - place.get(from) > 13 && className.includes("span") && title;
    return el("i", { className: `mark ${className}`, title, style: `left: ${place.get(from)}%; ${width}`, onclick: () => point(seq) }, label);
  };
  const lane = ({ name, marks }) => [box("span", "name", name), box("div", "track", ...marks.map(draw))];
  const ticks = [];
  for (const [at, left] of [...place].reverse()) {
    const [last, label] = [ticks.at(-1), at === start ? "0" : lasting(at - start)];
    const room = !last || (last.left - left > TICKS_APART && left > TICKS_APART && last.label !== label);
    if (room || at === start) ticks.push({ label, left });
  }
  const axis = box("div", "ticks", ...ticks.map(({ label, left }) => el("span", { style: `left: ${left}%` }, label)));
  const ariaLabel = "The events below, drawn against time";
  return el("div", { className: "waterfall", role: "img", ariaLabel }, ...lanes.flatMap(lane), box("span", "name faint", "not to scale"), axis);
}

/** Percentages. A gap's width grows slowly, so that 20 ms and three hours can both be seen. */
function scale(instants) {
  const sorted = [...new Set(instants)].sort((a, b) => a - b);
  let reached = 0;
  const offsets = sorted.map((at, n) => (reached += n && Math.log1p((at - sorted[n - 1]) / 0.02)));
  return new Map(sorted.map((at, n) => [at, (100 * offsets[n]) / (reached || 1)]));
}

function lanesOf({ entries, posts, verdict: { turn } }, now) {
  const dot = (tone) => (entry) => ({ from: time(entry.at), className: `dot ${tone}`, title: entry.summary, seq: entry.seq });
  const ofType = (...types) => entries.filter(({ type }) => types.includes(type));
  const agent = turn && [
    { from: time(turn.started_at), to: turn.ended_at ? time(turn.ended_at) : now, className: `span ${turn.outcome === "failed" ? "bad" : "busy"}`, title: "" },
    ...ofType("StepTaken", "PromptOpened", "PromptClosed").map(dot("busy")),
    ...ofType("RunEnded").map(dot("bad")),
  ];
  const postLane = ({ post }) => {
    const own = entries.filter(({ subject }) => subject === post.id);
    const life = { from: time(post.opened_at), to: post.settled_at ? time(post.settled_at) : now, className: `life ${toneOf(post.state)}`, title: post.state };
    const calls = own.filter(({ attempt }) => attempt).map(({ attempt, summary, seq }) => ({
      from: time(attempt.started_at),
      to: attempt.ended_at ? time(attempt.ended_at) : now,
      className: `call ${toneOf(attempt.outcome ?? "in_flight")}`,
      title: summary,
      seq,
    }));
    return { name: capital(post.kind), marks: [life, ...calls, ...own.filter(({ by }) => by).map(dot("plain"))] };
  };
  const imposed = entries.filter(({ until }) => until);
  // A wait that began before the turn, or holds the whole account, is no event of this turn.
  const held = posts.find(({ post }) => post.not_before && !imposed.some(({ until }) => time(until) >= time(post.not_before) - 1))?.post;
  if (held) imposed.push({ at: held.opened_at, until: held.not_before });
  const waits = imposed.map(({ at, until, seq }) => ({
    from: time(at),
    to: time(until),
    className: "span wait warn",
    title: `wait of ${lasting(Math.round(time(until) - time(at)))}`,
    seq,
  }));
  return [
    { name: "Message", marks: ofType("MessageReceived").map(dot("plain")) },
    { name: "Agent", marks: agent ?? [] },
    ...posts.map(postLane),
    { name: "Flood control", marks: waits },
  ].filter(({ marks }) => marks.length);
}

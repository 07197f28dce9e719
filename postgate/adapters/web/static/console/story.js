// One turn or post: the verdict and its evidence, every event, and what the chat shows now.

import { el } from "../site.js";
import { get, keepFresh } from "./api.js";
import { eraseButton } from "./erase.js";
import { badge, box, capital, card, clock, counted, keyed, lasting, link, listAddress, moment, muted, paint, placeOf, relative, spelled, toneOf } from "./parts.js";
import { channelButton, verbButton, verbsFor } from "./verbs.js";
import { waterfall } from "./waterfall.js";

const ADVICE = {
  failed: "The platform refused it. Retry once the cause is gone: the agent is not asked again.",
  expired: "Its deadline passed. A retry gives it a new one.",
  in_doubt: "Look at the chat. If the message is there, settle it as shown. If it is not, retry.",
  flood: "There is nothing to do. It goes out by itself when the wait is over.",
};
const ERASED = "(erased, or without text)";
const since = (from, to) => (Date.parse(to) - Date.parse(from)) / 1000;

export function showStory(main, id) {
  const [head, drawing, events, chat] = [box("div", "stack"), el("div"), box("ol", "events"), box("div", "bubbles")];
  const sides = box("div", "columns story", card("Timeline", drawing, events), card("What the chat shows now", chat));
  const point = (seq) => events.querySelector(`[data-key="${seq}"]`)?.focus();
  sides.hidden = true;
  main.append(head, sides);

  keepFresh(async (overtaken) => {
    const story = await get(`timelines/${id}`).catch((refusal) => {
      if (![400, 404].includes(refusal.status)) throw refusal;
      return { refusal: refusal.message };
    });
    if (overtaken()) return;
    sides.hidden = Boolean(story.refusal);
    if (story.refusal) return paint(head, story, () => card("Nothing to show", box("p", "text", story.refusal), link("/deliveries", "Go to the deliveries")));
    document.title = `${capital(spelled(story.verdict.state))} · ${story.verdict.id} · postgate`;
    paint(head, story.verdict, heading);
    drawing.replaceChildren(waterfall(story, point));
    paint(events, story.entries, () => story.entries.map((entry) => event(entry, story)));
    paint(chat, [story.posts, story.entries], () => bubbles(story));
  });
}

function heading(verdict) {
  const { turn, post } = verdict;
  const about = turn ?? post;
  const { channel, chat, sender, thread } = about;
  const facts = [
    link(listAddress({ channel, chat }), placeOf(about)),
    thread && el("span", {}, `thread ${thread}`),
    turn && el("span", {}, "from ", link(listAddress({ of: "turns", channel, sender }), sender), ` to agent ${turn.agent}`),
    moment(about.received_at ?? about.opened_at),
    eraseButton({ channel, chat, sender, thread, tenant: about.tenant }),
  ];
  const title = el("h1", {}, turn ? "Turn " : "Post ", el("code", {}, about.id));
  return [box("header", "heading", title, box("div", "controls muted", ...facts)), verdictCard(verdict)];
}

function verdictCard({ state, delivered, reason, notes, turn, post }) {
  const waiting = state === "waiting" && post.not_before && post.reason === "flood control";
  const advice = post?.state === state && ADVICE[waiting ? "flood" : state];
  const words = [
    el("h2", {}, capital(spelled(state))),
    box("p", "reason", delivered ? evidence(post, turn) : capital(reason), waiting && muted(", ", relative(post.not_before))),
    ...[...notes, advice].map((note) => note && box("p", "muted", note)),
  ];
  const resume = post?.reason === "its channel is paused" && channelButton(post.channel, "resume", "Resume the channel");
  const verbs = box("div", "verbs by-key", resume, ...(post ? buttons(post) : []));
  return el("section", { className: `card verdict ${toneOf(state)}`, ariaLabel: "Verdict" }, box("div", "words", ...words), verbs);
}

function evidence({ kind, message_ids, settled_at, attempts }, turn) {
  const ids = message_ids.length ? ` as message ${message_ids.join(", ")}` : "";
  const took = turn && settled_at ? `, ${lasting(since(turn.received_at, settled_at))} after the question` : "";
  return `The final ${kind} reached the chat${ids}${took}. ${counted(attempts, "attempt")} in all.`;
}

function buttons(post) {
  const urgent = (verb) => (["retry", "resume"].includes(verb) && !post.in_doubt ? "primary" : "");
  return verbsFor(post).map((verb) => verbButton(verb, () => ({ ids: [post.id] }), urgent(verb)));
}

function event(entry, { entries, posts }) {
  const { attempt, summary, text, type } = entry;
  const kind = posts.find(({ post }) => post.id === entry.subject)?.post.kind;
  const outcome = attempt && (attempt.outcome ?? "in_flight");
  const tone = attempt ? toneOf(outcome) : { FloodWaitImposed: "warn", RunEnded: "bad", StepTaken: "busy" }[type];
  const when = el("time", { dateTime: entry.at, title: clock(entry.at) }, `+${lasting(since(entries[0].at, entry.at))}`);
  const about = kind && type !== "PostOpened" && muted(` · ${kind}`);
  const what = attempt
    ? [el("div", {}, el("b", {}, `Attempt ${attempt.number}: ${attempt.action}`), attempt.part && ` part ${attempt.part + 1}`, about, " ", badge(outcome)), attemptFacts(entry)]
    : [el("div", {}, capital(summary), about), text && box("blockquote", "text", text)];
  return keyed(entry.seq, el("li", { className: `row ${tone ?? "plain"}`, tabIndex: -1 }, when, box("div", "words", ...what)));
}

function attemptFacts({ attempt, result }) {
  const facts = [attempt.ended_at && `took ${lasting(since(attempt.started_at, attempt.ended_at))}`, `trigger: ${attempt.trigger}`, attempt.retry_at && `next try at ${clock(attempt.retry_at)}`];
  const reply = result !== spelled(attempt.outcome ?? "") && result.replace(/^[a-z ]+: /, "");
  return el("small", {}, reply && el("code", {}, reply), " ", muted(facts.filter(Boolean).join(" · ")));
}

function bubbles({ entries, posts, verdict }) {
  const bubble = (className, text, ...caption) => box("div", `bubble ${className}`, box("p", "text", text), el("small", {}, ...caption));
  const asked = entries.filter(({ type }) => type === "MessageReceived").map(({ text, at }) => bubble("theirs", text || ERASED, moment(at)));
  const ofPost = ({ post, wanted, shown, to_remove }) => {
    const parts = shown.map(({ text, message_id, current, possible_repeat }) =>
      bubble("ours", text === null ? "(a placeholder, or an edit in doubt)" : text || ERASED, `${post.kind} · message ${message_id || "(id unknown)"}`, !current && box("span", "why warn", " · out of date"), possible_repeat && " · marked as a possible repeat"),
    );
    const upToDate = shown.length && shown.every(({ current }) => current) && !post.settled_at;
    const missing = wanted && post.state !== "delivered" && post.kind !== "progress" && !upToDate;
    const words = post.in_doubt ? "may be in the chat" : shown.length ? "wanted instead" : "not in the chat";
    const verbs = post.id !== verdict.post?.id && post.kind !== "progress" && keyed(post.id, box("div", "verbs", ...buttons(post)));
    return [...parts, missing && bubble(`missing ${toneOf(post.state)}`, wanted, `${post.kind} · ${words} `, badge(post.state)), verbs, to_remove.length && box("small", "muted", `Still to be removed: ${to_remove.join(", ")}`)];
  };
  return [asked, ...posts.map(ofPost), box("small", "muted note", "As the log has it, without formatting. It cannot know of a message that a person deleted.")];
}

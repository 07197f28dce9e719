// The buttons that change something. A read-only token gets none.

import { el } from "../site.js";
import { post, refresh, session } from "./api.js";
import { counted, toast } from "./parts.js";

export const VERBS = {
  retry: { label: "Retry", done: "Retried", does: "Delivers the stored content again. The agent is not asked again." },
  settle: { label: "Settle as shown", done: "Settled", does: "Records that you saw the message in the chat." },
  resume: { label: "Resume", done: "Resumed", does: "Lets a paused post go on." },
  pause: { label: "Pause", done: "Paused", does: "Holds the post until it is resumed." },
  cancel: { label: "Cancel", done: "Cancelled", does: "Gives up. What the chat shows stays." },
};

/** `act` gives the words for the toast, or nothing if the person backed out. */
export function action(label, act, properties = {}) {
  async function onclick() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      const said = await act();
      if (!said) return;
      toast(said);
      refresh();
    } catch (refusal) {
      toast(refusal.message, "bad");
    } finally {
      button.ariaBusy = null;
    }
  }
  const button = el("button", { type: "button", ...properties, onclick }, label);
  return session.may_write && button;
}

/** `targets` gives {ids} or {filter}, or nothing if the person backed out. */
export function verbButton(verb, targets, className = "") {
  const { label, done, does } = VERBS[verb];
  async function act() {
    const chosen = await targets();
    if (!chosen) return null;
    const { changed, unchanged } = await post(`verbs/${verb}`, chosen);
    const left = unchanged.length ? ` It does not apply to ${counted(unchanged.length, "post")}.` : "";
    return `${done} ${counted(changed.length, "post")}.${left}`;
  }
  return action(label, act, { className: `${verb} ${className}`, title: does });
}

export function channelButton(channel, verb, label = VERBS[verb].label) {
  const act = () => post(`channels/${encodeURIComponent(channel)}/${verb}`).then(() => `${VERBS[verb].done} channel ${channel}.`);
  return action(label, act, { ariaLabel: `${VERBS[verb].label} channel ${channel}` });
}

/** Those that are worth offering for a post, the likeliest first. */
export function verbsFor({ state, reason, in_doubt, retry_at }) {
  const paused = reason.startsWith("paused");
  const owed = ["pending", "waiting", "in_doubt"].includes(state);
  if (state === "delivered" || reason === "withdrawn") return [];
  return [
    owed && paused && "resume",
    (!owed || in_doubt || (retry_at && state === "pending")) && "retry",
    in_doubt && "settle",
    owed && !paused && "pause",
    owed && "cancel",
  ].filter(Boolean);
}

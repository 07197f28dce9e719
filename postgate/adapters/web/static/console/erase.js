// Erasing a sender, a conversation or a tenant.

import { el } from "../site.js";
import { post } from "./api.js";
import { ask, box, capital, counted } from "./parts.js";
import { action } from "./verbs.js";

const NEEDS = { sender: ["channel", "sender"], conversation: ["channel", "chat", "thread"], tenant: ["tenant"] };

/** `known` fills in the form. */
export const eraseButton = (known) => action("Erase…", () => erase(known), { className: "danger" });

async function erase(known) {
  const of = el("select", { ariaLabel: "What" }, ...Object.keys(NEEDS).map((each) => new Option(each)));
  const fields = box("div", "stack");
  const input = (name) => el("input", { name, value: known[name] ?? "", required: name !== "thread", placeholder: name === "thread" ? "all threads" : "" });
  of.value = known.chat && !known.sender ? "conversation" : "sender";
  of.onchange = () => fields.replaceChildren(...NEEDS[of.value].map((name) => el("label", {}, capital(name), input(name))));
  of.onchange();
  const content = [
    box("p", "muted", "Deletes what they said and were told, for good, and ends their unfinished work. Ids, times and verdicts stay, and so does what the chat shows."),
    el("label", {}, "What", of),
    fields,
    el("label", {}, "Type erase to confirm", el("input", { required: true, pattern: "[Ee]rase", autocomplete: "off" })),
  ];
  if (!(await ask("Erase content", content, box("button", "danger", "Erase")))) return null;
  const given = [...fields.querySelectorAll("input")].map(({ name, value }) => [name, value.trim() || null]);
  const { texts, files, chats } = await post("erasures", { of: of.value, ...Object.fromEntries(given) });
  return `Erased ${counted(texts, "text")} and ${counted(files, "file")} in ${counted(chats, "chat")}.`;
}

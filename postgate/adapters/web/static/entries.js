// Drawing a conversation. Only `html`, which the server builds from escaped text, is markup.

import { el } from "./site.js";

const MARKED = ["answer", "file", "message"];
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;

export class Entries {
  #drawn = new Map();

  constructor(list, filesPath, press) {
    Object.assign(this, { list, filesPath, press });
  }

  has(id) {
    return this.#drawn.has(id);
  }

  keepOnly(entries) {
    const kept = new Set(entries.map((entry) => entry.id));
    for (const id of this.#drawn.keys()) if (!kept.has(id)) this.#remove(id);
  }

  show(entry) {
    if (entry.kind === "removed") return this.#remove(entry.id);
    const node = this.#drawn.get(entry.id) ?? this.#add(entry);
    const looks = JSON.stringify(entry);
    if (node.looks === looks) return;
    node.looks = looks;
    node.ariaBusy = String(entry.state === "pending");
    if (entry.kind === "progress") return drawProgress(node, entry);
    const files = (entry.files ?? []).map((file) => this.#file(file));
    node.replaceChildren(...[...files, body(entry), this.#buttons(entry), mark(entry)].filter(Boolean));
  }

  #remove(id) {
    this.#drawn.get(id)?.remove();
    this.#drawn.delete(id);
  }

  /** Nearly everything belongs at one end, so the search is short. */
  #add({ id, kind, position }) {
    const node = el("div", { className: `entry ${kind}`, position });
    let above = position < this.list.firstElementChild?.position ? null : this.list.lastElementChild;
    while (above?.position > position) above = above.previousElementSibling;
    if (above) above.after(node);
    else this.list.prepend(node);
    this.#drawn.set(id, node);
    return node;
  }

  #file({ id, name, media_type, size }) {
    const href = `${this.filesPath}/${id}`;
    if (PICTURE.test(media_type)) return el("a", { href, target: "_blank" }, el("img", { src: href, alt: name }));
    if (media_type.startsWith("audio/")) return el("audio", { src: href, controls: true, preload: "none", title: name });
    return el("a", { className: "document", href, download: name }, name, el("small", {}, sizeOf(size)));
  }

  #buttons({ buttons }) {
    const button = ({ label, data }) => el("button", { disabled: !this.press, onclick: () => this.press(data) }, label);
    return buttons?.length && el("div", { className: "buttons" }, ...buttons.map(button));
  }
}

export function body({ html, text }) {
  if (!html) return text && el("div", { className: "body", dir: "auto" }, text);
  const node = el("div", { className: "body", dir: "auto", innerHTML: html });
  for (const link of node.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  return node;
}

function mark({ id, kind, state, at }) {
  if (!MARKED.includes(kind) || state === "pending") return null;
  const time = new Date(at * 1000);
  const clock = time.toLocaleTimeString([], { timeStyle: "short" });
  const title = `${id}, ${time.toLocaleString()}`;
  return el("div", { className: `mark ${state}`, title }, `${state.replace("_", " ")} · ${clock}`);
}

/** Changed in place, so that it stays open if the reader has opened it. */
function drawProgress(node, { text, state }) {
  if (!node.firstChild) node.append(el("details", {}, el("summary"), el("div", { className: "body" })));
  const lines = text.split("\n");
  const count = (line) => Number(line.match(/^… (\d+)/)?.[1] ?? line.match(/\(x(\d+)\)$/)?.[1] ?? 1);
  const steps = lines.reduce((sum, line) => sum + count(line), 0);
  const finished = `${steps} step${steps === 1 ? "" : "s"}`;
  node.querySelector("summary").textContent = state === "pending" ? lines.at(-1) : finished;
  node.querySelector(".body").textContent = text;
}

function sizeOf(bytes) {
  return bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} kB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

// The web chat. It sends by POST, and shows only what the log says has been shown.

import { Composer } from "./composer.js";
import { Entries, body } from "./entries.js";
import { call, el, enter } from "./site.js";

const RETRIED = [0, 502, 503, 504];
const $ = (id) => document.getElementById(id);
const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const backOff = (tries) => new Promise((resolve) => setTimeout(resolve, Math.min(200 * 2 ** tries, 3000)));
const complain = (text) => ($("trouble").textContent = text);

/** Asking twice is safe: the server ignores a message or a press whose id it has seen. */
async function insist(path, options) {
  for (let tries = 0; ; tries++) {
    try {
      return await call(path, options);
    } catch (refusal) {
      if (!RETRIED.includes(refusal.status)) throw refusal;
      await backOff(tries);
    }
  }
}

class Chat {
  #sending = Promise.resolve(); // one at a time, to keep the order
  #unsent = new Map();
  #earlier = null;

  constructor(channel, chat, mayWrite) {
    this.path = `/chats/${encodeURIComponent(channel.name)}/${encodeURIComponent(chat)}`;
    this.entries = new Entries($("entries"), `${this.path}/files`, mayWrite && ((data) => this.#press(data)));
    $("earlier").onclick = () => this.#showEarlier().catch((refusal) => complain(refusal.message));
    if (!mayWrite) {
      $("new").disabled = $("composer").firstElementChild.disabled = true;
      $("text").placeholder = "This token may only read";
      return;
    }
    this.composer = new Composer({ maxFileMb: channel.max_file_mb, send: this.#send.bind(this), complain });
    for (const command of ["stop", "new"]) {
      $(command).onclick = () => {
        this.#send(`/${command}`, []);
        $("text").focus();
      };
    }
    document.onkeydown = ({ key, isComposing }) => {
      if (key === "Escape" && !isComposing && !$("stop").hidden) $("stop").click();
    };
    addEventListener("beforeunload", (event) => this.#unsent.size && event.preventDefault());
  }

  async follow() {
    for (let tries = 0; ; tries++) {
      const socket = new WebSocket(`${location.origin.replace("http", "ws")}${this.path}/live`);
      socket.onmessage = ({ data }) => {
        tries = 0;
        this.#update(JSON.parse(data));
      };
      await new Promise((resolve) => (socket.onclose = resolve));
      $("offline").hidden = false;
      await backOff(tries);
      // A refused socket does not say why.
      await call(`${this.path}/entries?before=0`).catch(({ status, message }) => {
        if (status === 401) location.reload();
        else if (!RETRIED.includes(status)) complain(message);
      });
    }
  }

  #update({ entries, busy, earlier }) {
    if (earlier !== undefined) {
      this.entries.keepOnly(entries);
      this.#noteEarlier(earlier);
    }
    for (const entry of entries) {
      this.entries.show(entry);
      this.#settle(entry.id);
    }
    $("offline").hidden = true;
    $("stop").hidden = $("working").hidden = !busy;
    $("welcome").hidden = Boolean($("entries").firstChild || this.#unsent.size);
  }

  async #showEarlier() {
    const { entries, earlier } = await call(`${this.path}/entries?before=${this.#earlier}`);
    for (const entry of entries.reverse()) if (!this.entries.has(entry.id)) this.entries.show(entry);
    this.#noteEarlier(earlier);
  }

  #noteEarlier(before) {
    this.#earlier = before;
    $("earlier").hidden = before === null;
  }

  #send(text, files) {
    const id = newId();
    const names = files.map((file) => el("span", { className: "document" }, file.name));
    const node = el("div", { className: "entry said" }, ...names, body({ text }));
    this.#unsent.set(`said ${id}`, node);
    $("unsent").append(node);
    $("welcome").hidden = true;
    $("scroller").scrollTop = 0;
    complain("");
    const deliver = () =>
      this.#deliver(id, text, files).catch((refusal) => {
        this.#settle(`said ${id}`);
        this.composer.restore(text, files);
        complain(refusal.message);
      });
    if (text === "/stop") deliver(); // never behind an upload
    else this.#sending = this.#sending.then(deliver);
  }

  async #deliver(id, text, chosen) {
    const files = [];
    for (const file of chosen) {
      // A file that has changed on disk would fail like the network does, and be retried for ever.
      const bytes = new Blob([await file.arrayBuffer()], { type: file.type });
      const path = `${this.path}/files?name=${encodeURIComponent(file.name)}`;
      files.push((await insist(path, { method: "POST", body: bytes })).id);
    }
    await insist(`${this.path}/messages`, { json: { id, text, files } });
  }

  #settle(id) {
    this.#unsent.get(id)?.remove();
    this.#unsent.delete(id);
  }

  #press(data) {
    $("text").focus({ preventScroll: true });
    insist(`${this.path}/presses`, { json: { id: newId(), data } }).catch((refusal) => complain(refusal.message));
  }
}

const byPrintedLink = location.hash.includes("token=");
const who = await enter();
const channels = await insist("/chats");
const asked = new URLSearchParams(location.search);
const channel = asked.has("channel") ? channels.find(({ name }) => name === asked.get("channel")) : channels[0];
if (channel) {
  const chat = asked.get("chat") || "main";
  $("channel").append(...channels.map(({ name }) => new Option(name, name, false, name === channel.name)));
  $("channel").hidden = channels.length < 2;
  $("channel").onchange = ({ target }) => (location.search = new URLSearchParams({ channel: target.value }));
  $("about").textContent = `${channel.name}:${chat} · agent ${channel.agent}`;
  new Chat(channel, chat, who.may_write).follow();
} else if (byPrintedLink && !asked.has("channel")) {
  location.replace("/overview");
} else {
  if (asked.has("channel")) $("no-channel").firstElementChild.append(` named ${asked.get("channel")}`);
  $("no-channel").hidden = false;
  document.querySelector("footer").hidden = true;
}

// The box in which a message is written: text, chosen files and voice notes.

import { el } from "./site.js";

const $ = (id) => document.getElementById(id);

export class Composer {
  #files = [];
  #recorder = null;

  constructor({ maxFileMb, send, complain }) {
    Object.assign(this, { maxFileMb, complain });
    const text = $("text");
    $("composer").onsubmit = (event) => {
      event.preventDefault();
      if (!text.value.trim() && !this.#files.length) return;
      send(text.value.trim(), this.#files);
      this.#fill("", []);
      text.focus();
    };
    text.onkeydown = (event) => {
      const onPhone = matchMedia("(pointer: coarse)").matches; // its keyboard has no Shift+Enter
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || onPhone) return;
      event.preventDefault();
      $("composer").requestSubmit();
    };
    text.oninput = () => this.#fit();
    text.onpaste = (event) => this.#choose(event.clipboardData.files);
    $("attach").onclick = () => $("picker").click();
    $("picker").onchange = ({ target }) => {
      this.#choose(target.files);
      target.value = "";
    };
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => {
      if (event.dataTransfer.files.length) event.preventDefault();
      this.#choose(event.dataTransfer.files);
    };
    $("record").hidden = !navigator.mediaDevices; // browsers offer it only on localhost and HTTPS
    $("record").onclick = () => this.#record().catch(() => complain("The microphone cannot be used."));
    text.focus();
  }

  /** Takes back a message that was refused, so that nothing written is lost. */
  restore(text, files) {
    this.#fill([text, $("text").value].filter(Boolean).join("\n"), [...files, ...this.#files]);
  }

  #fill(text, files) {
    $("text").value = text;
    this.#fit();
    this.#list(files);
  }

  #fit() {
    $("text").style.height = "auto";
    $("text").style.height = `${$("text").scrollHeight}px`;
  }

  #choose(files) {
    for (const file of files) {
      if (file.size <= this.maxFileMb * 2 ** 20) this.#list([...this.#files, file]);
      else this.complain(`${file.name} is larger than ${this.maxFileMb} MB.`);
    }
  }

  #list(files) {
    this.#files = files;
    const chip = (file) => {
      const onclick = () => this.#list(files.filter((other) => other !== file));
      return el("button", { type: "button", ariaLabel: `Remove ${file.name}`, onclick }, `${file.name} ×`);
    };
    $("chosen").replaceChildren(...files.map(chip));
  }

  async #record() {
    if (this.#recorder?.state === "recording") return this.#recorder.stop();
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    this.#recorder = new MediaRecorder(stream);
    this.#recorder.ondataavailable = ({ data }) => {
      for (const track of stream.getTracks()) track.stop();
      $("record").ariaPressed = "false";
      const type = data.type.split(";")[0];
      this.#choose([new File([data], `voice.${type.split("/")[1]}`, { type })]);
    };
    this.#recorder.start();
    $("record").ariaPressed = "true";
  }
}

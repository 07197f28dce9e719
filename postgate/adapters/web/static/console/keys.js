// Keyboard shortcuts. Each presses or moves to something that the mouse can reach too.

import { el } from "../site.js";
import { ask, box } from "./parts.js";

const HELP = {
  "/": "Search",
  "j k": "Next and previous row",
  Enter: "Open the row",
  x: "Select the row",
  r: "Retry the selection, or the open post",
  "← →": "Read a chart",
  "g o": "Go to the overview",
  "g d": "Go to the deliveries",
  "g c": "Go to the chat",
  "?": "This list",
};
const PLACES = { o: "/overview", d: "/deliveries", c: "/" };

const ACTIONS = {
  "/": () => document.getElementById("search")?.select(),
  j: () => move(1),
  k: () => move(-1),
  x: () => document.activeElement.closest(".row")?.querySelector("[type=checkbox]")?.click(),
  r: () => document.querySelector(".by-key .retry")?.click(),
  "?": help,
};

export function listenForKeys() {
  const hint = el("button", { className: "quiet wide-only", ariaLabel: "Keyboard shortcuts", onclick: help }, el("kbd", {}, "?"));
  document.querySelector(".bar nav").after(hint);
  let previous;
  addEventListener("keydown", (event) => {
    const typing = event.target.matches("input:not([type=checkbox]), select");
    if (typing && event.key === "Escape") event.target.blur();
    if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    if (previous === "g" && PLACES[event.key]) location.assign(PLACES[event.key]);
    else if (ACTIONS[event.key]) {
      event.preventDefault();
      ACTIONS[event.key]();
    }
    previous = event.key;
  });
}

function move(by) {
  const rows = [...document.querySelectorAll(".row")];
  const row = rows[Math.max(0, rows.indexOf(document.activeElement.closest(".row")) + by)];
  (row?.querySelector(".open") ?? row)?.focus();
}

function help() {
  const lines = Object.entries(HELP).flatMap(([keys, does]) => [
    el("dt", {}, ...keys.split(" ").map((key) => el("kbd", {}, key))),
    el("dd", {}, does),
  ]);
  ask("Keyboard shortcuts", [box("dl", "facts", ...lines)]);
}

// The overview's charts: one column for each step of time.

import { el } from "../site.js";
import { box, card, clock, lasting, listAddress, muted } from "./parts.js";

const sum = (steps, key) => steps.reduce((total, step) => total + step[key], 0);
const number = (value) => value.toLocaleString();
const seconds = (value) => (value === null ? "–" : lasting(value));

const CHARTS = [
  {
    title: "Deliveries",
    series: { delivered: "good", owed: "warn" },
    total: (steps) => [number(sum(steps, "delivered")), `delivered, ${number(sum(steps, "owed"))} owed`],
    reading: (step) => [number(step.delivered), `delivered, ${number(step.owed)} owed`],
    filter: {},
  },
  {
    title: "Failures",
    series: { failed: "bad" },
    total: (steps) => [number(sum(steps, "failed")), "failed or expired"],
    reading: (step) => [number(step.failed), "failed or expired"],
    filter: { state: "failed,expired" },
  },
  {
    title: "Time to answer",
    series: { p50_s: "busy", p95_s: "busy faint" },
    overlaid: true,
    scale: lasting,
    total(steps) {
      const last = steps.findLast((step) => step.p50_s !== null);
      return last ? [seconds(last.p50_s), `latest median, p95 ${seconds(last.p95_s)}`] : ["–", "no answers"];
    },
    reading: (step) => [seconds(step.p50_s), `median, p95 ${seconds(step.p95_s)}`],
    filter: { of: "turns" },
  },
];

/** The cards, and a function that gives them new data. The step being read stays chosen. */
export function charts() {
  const made = CHARTS.map(chart);
  return [made.map(({ element }) => element), (...data) => made.forEach(({ update }) => update(...data))];
}

function chart({ title, series, overlaid, scale = number, total, reading, filter }) {
  let steps = [];
  let chosen = null;
  let open;
  const figure = el("p", { className: "figure" });
  const [top, axis] = [box("span", "top"), box("div", "axis")];
  const plot = el("div", { className: "plot", tabIndex: 0, role: "group", ariaLabel: `${title} chart. Arrow keys read it, and Enter lists a step.` });

  function choose(index) {
    chosen = index === null ? null : Math.min(Math.max(index, 0), steps.length - 1);
    const step = steps[chosen];
    const [value, words] = step ? reading(step) : total(steps);
    figure.replaceChildren(el("strong", {}, value), " ", muted(words, step && ` · ${clock(step.at, { seconds: false })}`));
    [...plot.children].forEach((column, at) => column.classList.toggle("chosen", at === chosen));
  }

  plot.onpointermove = plot.onpointerdown = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    choose(Math.floor(((clientX - left) / width) * steps.length));
  };
  plot.onpointerleave = ({ pointerType }) => pointerType === "mouse" && choose(null);
  plot.onfocus = () => (figure.ariaLive = "polite");
  plot.onblur = () => {
    figure.ariaLive = null;
    choose(null);
  };
  plot.onclick = ({ pointerType }) => pointerType === "mouse" && open();
  plot.onkeydown = ({ key }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by) choose((chosen ?? steps.length) + by);
    if (key === "Enter") open();
  };

  function update(activity, channel) {
    steps = activity.steps;
    const keys = Object.keys(series);
    const height = (step) => (overlaid ? Math.max(...keys.map((key) => step[key])) : keys.reduce((all, key) => all + step[key], 0));
    const ceiling = roundUp(Math.max(...steps.map(height)));
    const column = (step) =>
      box("div", overlaid ? "step overlaid" : "step", ...keys.map((key) => step[key] && el("i", { className: series[key], style: `height: ${(100 * step[key]) / ceiling}%` })));
    plot.replaceChildren(...steps.map(column));
    top.textContent = scale(ceiling);
    axis.replaceChildren(...[steps[0], steps[steps.length / 2]].map(({ at }) => el("span", {}, clock(at, { seconds: false }))), el("span", {}, "now"));
    open = () => {
      if (chosen === null) return;
      const since = steps[chosen].at;
      const until = new Date(Date.parse(since) + 1000 * activity.step_s).toISOString();
      location.assign(listAddress({ ...filter, channel, since, until }));
    };
    choose(chosen);
  }
  return { element: card(title, figure, top, plot, axis), update };
}

/** To 1, 2 or 5 times a power of ten. */
function roundUp(value) {
  if (!value) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((each) => each * power >= value);
}

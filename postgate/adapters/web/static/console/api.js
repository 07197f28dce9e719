// Calling /v1, and keeping a page up to date.

import { call } from "../site.js";

/** Who is signed in: {name, tenant, may_write}. */
export const session = {};

/** Leaves out what is empty. */
export function address(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => String(value ?? "")));
  return given.size ? `${path}?${String(given).replaceAll("%2C", ",")}` : path;
}

export function apiAddress(path, query) {
  return address(`/v1/${path}`, { ...query, utc_offset: -new Date().getTimezoneOffset() });
}

export const get = (path, query) => call(apiAddress(path, query));
export const post = (path, json = {}) => call(apiAddress(path), { json });

/**
 * Calls `load` now, and again while the page is in view. Dispatching "stale" on the window calls
 * it at once. It gets a function that says whether a later call has overtaken it.
 */
export function keepFresh(load, { everyMs = 2000, held = () => false } = {}) {
  const trouble = document.getElementById("trouble");
  let latest = 0;
  let timer;
  const due = () => (document.hidden || held() ? (timer = setTimeout(due, 500)) : run());
  async function run() {
    clearTimeout(timer);
    const mine = ++latest;
    const began = performance.now();
    const overtaken = () => mine !== latest;
    const failure = await load(overtaken).then(() => null, (error) => error);
    if (overtaken()) return;
    if (failure?.status === 401) return location.reload();
    trouble.textContent = failure?.message ?? "";
    // A slow query is asked less often, so that an open tab is never much of the database's load.
    timer = setTimeout(due, Math.max(everyMs, 5 * (performance.now() - began)));
    if (failure && failure.status === undefined) throw failure;
  }
  addEventListener("stale", run);
  run();
}

export const refresh = () => dispatchEvent(new Event("stale"));

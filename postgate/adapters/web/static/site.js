// What every page shares: building elements, calling the server, the top bar and signing in.

const PAGES = [["Overview", "/overview"], ["Deliveries", "/deliveries"], ["Chat", "/"]];

/** An element. Children that are strings become text, never markup. */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** `status` is 0 when the server could not be reached. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The reply's JSON, if it has any. Giving `json` makes the request a POST. */
export async function call(path, { json, ...options } = {}) {
  if (json !== undefined) {
    const headers = { "Content-Type": "application/json", ...options.headers };
    options = { method: "POST", ...options, headers, body: JSON.stringify(json) };
  }
  const response = await fetch(path, options).catch(() => {
    throw new Refusal(0, "The gateway cannot be reached.");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Refusal(response.status, answer?.error ?? response.statusText);
  return answer;
}

/** Signs in, asking for a token if need be, then shows <main>. Gives {name, tenant, may_write}. */
export async function enter() {
  addEventListener("hashchange", () => linkedToken() && location.reload());
  const token = linkedToken();
  if (token) history.replaceState(null, "", location.pathname + location.search);
  const who = await (token ? signIn(token) : call("/session")).catch((refusal) =>
    askForToken(token || refusal.status !== 401 ? refusal : null),
  );
  document.body.prepend(bar(who));
  document.querySelector("main").hidden = false;
  return who;
}

function linkedToken() {
  return new URLSearchParams(location.hash.slice(1)).get("token");
}

async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new Refusal(401);
  return call("/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
}

async function signOut() {
  await call("/session", { method: "DELETE" });
  location.reload();
}

function askForToken(earlier) {
  const input = el("input", { type: "password", ariaLabel: "Token", placeholder: "Token", required: true });
  const error = el("p", { className: "error", role: "alert" });
  const complain = (refusal) => {
    error.textContent = refusal.status === 401 ? "That token is not valid." : refusal.message;
  };
  const form = el(
    "form",
    { className: "sign-in" },
    el("h1", {}, "Sign in to postgate"),
    el("p", { className: "muted" }, "Open the link that ", el("code", {}, "postgate run"), " printed, or paste a token."),
    input,
    el("button", { className: "primary" }, "Sign in"),
    error,
  );
  if (earlier) complain(earlier);
  document.body.append(form);
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      signIn(input.value.trim()).then((who) => {
        form.remove();
        resolve(who);
      }, complain);
    };
  });
}

function bar(who) {
  const section = `/${location.pathname.split("/")[1]}`;
  const links = PAGES.map(([name, href]) => el("a", { href, ariaCurrent: href === section ? "page" : null }, name));
  const logo = el("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 });
  return el(
    "header",
    { className: "bar" },
    el("div", { className: "brand" }, logo, el("span", {}, "postgate")),
    el("nav", {}, ...links),
    el("button", { className: "quiet", title: `Signed in as ${who.name}`, onclick: signOut }, "Sign out"),
  );
}

import { aclsPage, usersPage } from "./access.js";
import { call, hasTicket, logIn, logOut } from "./api.js";
import { button, empty, failure, fill, h, link, muted } from "./dom.js";
import { field, form, input } from "./forms.js";
import { groupPage, groupsPage } from "./groups.js";
import { overviewPage } from "./overview.js";
import { topicPage } from "./topic.js";
import { topicsPage } from "./topics.js";

// A section has a page of its own, and perhaps one for each name. No address changes anything.
const sections = new Map([
  ["", ["Overview", overviewPage]],
  ["topics", ["Topics", topicsPage, topicPage]],
  ["groups", ["Groups", groupsPage, groupPage]],
  ["users", ["Users", usersPage]],
  ["acls", ["ACLs", aclsPage]],
]);

const main = document.querySelector("main");
const nav = document.getElementById("sections");
const who = document.getElementById("who");
let visit = new AbortController();
let session;

function leave() {
  visit.abort();
  visit = new AbortController();
  document.querySelector("dialog")?.close();
}

function address() {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return ["malformed"];
  }
}

function route() {
  if (!session?.user) return;
  leave();
  const [section, name, tab] = address();
  const [title = "Not found", all, one] = sections.get(section) ?? [];
  const page = name ? one : all;
  for (const a of nav.children) a.ariaCurrent = a.hash === `#/${section}` ? "page" : null;
  document.title = `${name || title} · Virga`;
  fill(main, page ? page(visit.signal, name, tab) : empty("There is no such page", link("Go to the overview")));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function loginPage(reason) {
  const password = session.password && form({
    fields: [
      field("User", input("user", { required: true, autocomplete: "username", autocapitalize: "none" })),
      field("Password", input("password", { required: true, type: "password", autocomplete: "current-password" })),
    ],
    action: "Log in",
    submit: logIn,
  });
  const token = session.token && form({
    fields: field("Token", input("token", { required: true, type: "password" }), "An access token from the cluster's OIDC issuer."),
    action: "Use the token",
    submit: (values) => logIn({ token: values.token.trim() }),
  });
  const warning = !isSecureContext && h("p.notice", "This page is not on HTTPS, so what you enter crosses the network in the clear.");
  return h("div.card.login", h("h1", "Log in"), h("p.muted", reason ?? "Use the same login as your Kafka clients."), warning, password, token);
}

async function start(event) {
  leave();
  session = undefined;
  nav.hidden = true;
  fill(who);
  try {
    session = await call("session");
  } catch (error) {
    return fill(main, failure(error), button("Try again", () => start()));
  }
  if (!session.user) {
    fill(main, loginPage(event?.detail));
    return main.querySelector("input").focus();
  }
  nav.hidden = false;
  const user = session.user === "ANONYMOUS" ? muted("No login") : h("span", session.user);
  fill(who, h("span.muted.version", session.version), user, hasTicket() && button("Log out", () => logOut()));
  route();
}

addEventListener("hashchange", route);
addEventListener("session", start);
addEventListener("keydown", (event) => {
  const box = main.querySelector(".search");
  if (event.key === "/" && box && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    box.focus();
  }
});
start();

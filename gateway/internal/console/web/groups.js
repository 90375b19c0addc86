import { call } from "./api.js";
import { badge, empty, h, heading, link, muted, stats, table } from "./dom.js";
import { count } from "./format.js";
import { listing, live } from "./live.js";

const state = (group) => badge(group.state || "unknown", { Stable: "good", Empty: "plain" }[group.state] ?? "warn");

const known = (n) => (n < 0 ? muted("–") : count(n));

export const groupsPage = (signal) => [
  heading("Consumer groups"),
  listing(signal, {
    name: "groups/list",
    label: "Search groups",
    none: empty("No groups", "A group appears when a consumer joins it or commits an offset. Only groups that you may describe are listed."),
    draw: (rows) => table([
      ["Group", (g) => [link(g.name, "groups", g.name), g.error && h("div.muted", g.error)]],
      ["State", state],
      ["Topics", (g) => h("div.clip", g.topics.join(", "))],
      ["Members", (g) => count(g.member_count), ".number"],
      ["Lag", (g) => known(g.error ? -1 : g.lag), ".number"],
    ], rows),
  }),
];

function partitions({ partitions: rows, partition_count: all }) {
  const most = rows.reduce((lag, p) => Math.max(lag, p.lag), 1);
  return [
    table([
      ["Topic", (p) => link(p.topic, "topics", p.topic)],
      ["Partition", (p) => String(p.partition), ".number"],
      ["Committed", (p) => known(p.committed), ".number"],
      ["End", (p) => known(p.end), ".number"],
      ["Lag", (p) => known(p.lag), ".number"],
      ["", (p) => h("progress", { max: most, value: Math.max(p.lag, 0), "aria-hidden": "true" }), ".bar"],
      ["Consumer", (p) => (p.member ? h("span", { title: p.member.id }, p.member.client_id || p.member.id) : muted("none"))],
    ], rows),
    all && h("p.muted", `These are the ${count(rows.length)} of ${count(all)} with the most lag.`),
  ];
}

export function groupPage(signal, name) {
  const draw = (group) => [
    stats(["State", state(group)], ["Lag", count(group.lag)], ["Members", count(group.member_count)], ["Protocol", group.type]),
    h("h2", "Partitions"),
    group.partitions ? partitions(group) : empty("No partitions", "The group has no assignment and no offset in a topic that you may describe."),
    h("h2", "Members"),
    group.members
      ? table([["Client", (m) => m.client_id], ["Host", (m) => m.host], ["Member id", (m) => h("code", m.id)]], group.members)
      : empty("No members", "No consumer is in this group now."),
    group.members?.length < group.member_count && h("p.muted", `These are the first ${count(group.members.length)}.`),
  ];
  return [h("div.crumb", link("Groups", "groups")), heading(name), live(signal, () => call("groups/describe", { name }), draw, 2000)];
}

import { call } from "./api.js";
import { badge, button, failure, fill, h, heading, link, path, stats, table, toast } from "./dom.js";
import { count } from "./format.js";
import { dialog, field, input } from "./forms.js";
import { live } from "./live.js";
import { browser, send } from "./records.js";
import { commonFields, commonValues, kept, mode, tags } from "./topics.js";

const maxPartitionRows = 1000;

const valuesOf = (topic) => Object.fromEntries(topic.configs.map(({ name, value }) => [name, value]));

async function configure(topic, configs, refresh) {
  await call("topics/configure", { name: topic.name, configs });
  toast(`Changed ${topic.name}.`);
  refresh();
}

// Only what was touched is sent, so that defaults stay defaults and others' changes stay too.
function edit(topic, refresh) {
  const fields = h("div.fields", commonFields(valuesOf(topic)));
  const before = commonValues(Object.fromEntries([...fields.querySelectorAll("[name]")].map(({ name, value }) => [name, value])));
  dialog(`Edit ${topic.name}`, {
    fields: [fields, h("p.notice", "A shorter retention deletes older records for good.")],
    action: "Save",
    submit: (values) => configure(topic, Object.fromEntries(Object.entries(commonValues(values)).filter(([name, value]) => value !== before[name])), refresh),
  });
}

function editProperty(topic, { name, value, meaning }, refresh) {
  dialog(name, {
    fields: [h("p.muted", meaning), field("Value", input("value", { value }), "Leave it empty for the default.")],
    action: "Save",
    submit: (values) => configure(topic, { [name]: values.value || null }, refresh),
  });
}

function grow(topic, refresh) {
  const least = topic.partitions.length + 1;
  dialog(`Add partitions to ${topic.name}`, {
    fields: field("Partitions in all", input("partitions", { type: "number", required: true, min: least, value: least }),
      "Partitions cannot be removed. From now on a key may go to another partition than before."),
    action: "Add",
    async submit(values) {
      await call("topics/grow", { name: topic.name, partitions: Number(values.partitions) });
      toast(`${topic.name} has ${values.partitions} partitions.`);
      refresh();
    },
  });
}

function remove(topic) {
  const archived = valuesOf(topic)["redpanda.remote.delete"] === "false";
  const fate = archived ? "Its records stay until it is purged, as redpanda.remote.delete is false." : "Its records are deleted with it. This cannot be undone.";
  dialog(`Delete ${topic.name}?`, {
    fields: [h("p", fate), field("Type the topic's name to confirm", input("name", { required: true, autocapitalize: "none" }))],
    action: "Delete the topic",
    danger: true,
    async submit(values) {
      if (values.name !== topic.name) throw new Error(`That is not "${topic.name}", so nothing was deleted`);
      await call("topics/delete", { id: topic.id });
      toast(`Deleted ${topic.name}.`);
      location.hash = path("topics");
    },
  });
}

const partitionsTab = (topic, refresh) => [
  h("div.toolbar", button("Add partitions", () => grow(topic, refresh))),
  table([
    ["Partition", (p) => String(p.partition)],
    ["Start offset", (p) => count(p.start), ".number"],
    ["End offset", (p) => count(p.end), ".number"],
    ["Offsets held", (p) => count(p.end - p.start), ".number"],
  ], topic.partitions.slice(0, maxPartitionRows)),
  topic.partitions.length > maxPartitionRows && h("p.muted", `These are the first ${count(maxPartitionRows)}.`),
];

function propertiesTab(topic, refresh) {
  if (topic.configs_error) return failure(new Error(topic.configs_error));
  return table([
    ["Property", (p) => h("span", { title: p.meaning }, p.name)],
    ["Value", (p) => h("code.clip", p.value)],
    ["Source", (p) => (p.own ? badge("set on the topic", "accent") : h("span.muted", "default"))],
    ["", (p) => h("button.small", { "aria-label": `Edit ${p.name}`, onclick: () => editProperty(topic, p, refresh) }, "Edit"), ".number"],
  ], topic.configs);
}

const tabs = new Map([["records"], ["partitions", partitionsTab], ["properties", propertiesTab]]);

export function topicPage(signal, name, tab) {
  if (!tabs.has(tab)) tab = "records";
  // The records stay outside the part that is redrawn, so that a reader keeps their place.
  const below = h("div");
  let records;
  const page = live(signal, () => call("topics/describe", { name }), (topic) => {
    if (tab === "records") {
      if (!records) fill(below, (records = browser(signal, name, topic.partitions.length)));
      records.resize(topic.partitions.length);
    }
    const configs = valuesOf(topic);
    const sent = () => [page.refresh(), records?.refresh()];
    return [
      heading(name,
        button("Send a record", () => send(name, sent), ".primary"),
        !topic.configs_error && button("Edit", () => edit(topic, page.refresh)),
        button("Delete", () => remove(topic), ".risky")),
      configs.description && h("p.description", configs.description),
      stats(["Mode", mode(configs)], ["Partitions", count(topic.partitions.length)], ["Retention", kept(configs)],
        ["Offsets held", count(topic.partitions.reduce((sum, p) => sum + p.end - p.start, 0))], configs.tags && ["Tags", tags(configs)]),
      h("nav.tabs", { "aria-label": "Topic" }, [...tabs.keys()].map((t) => h("a", { href: path("topics", name, t), "aria-current": t === tab && "page" }, t))),
      tabs.get(tab)?.(topic, page.refresh),
    ];
  });
  return [h("div.crumb", link("Topics", "topics")), page, below];
}

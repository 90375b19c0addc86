import { call } from "./api.js";
import { badge, button, empty, failure, fill, h, muted, toast } from "./dom.js";
import { bytes, count, indented, plural, time } from "./format.js";
import { checkbox, dialog, field, input, numberOrNull, row, select } from "./forms.js";
import { every } from "./live.js";

// The gateway reads no more partitions together than this.
const maxPartitions = 200;
const maxTailRows = 500;
// A tail that is further behind than this jumps to the newest records.
const maxTailLag = 1000;

const inline = (f) => (f === null ? muted("null") : f.size === 0 ? muted("empty") : [f.hex && badge("hex"), f.text.slice(0, 300)]);

function block(title, f) {
  const about = f === null ? "null" : `${bytes(f.size)}${f.hex ? ", in hexadecimal" : ""}`;
  return [h("h3", title, " ", muted(about)), f?.size > 0 && h("pre", f.hex ? f.text.replace(/../g, "$& ") : indented(f.text))];
}

function contents(topic, record, body, isWhole) {
  async function showAll() {
    try {
      const { records } = await call("records/read", { topic, partition: record.partition, seek: "record", at: record.offset });
      if (records.length === 0) throw new Error("The record has been deleted since");
      contents(topic, records[0], body, true);
    } catch (error) {
      body.append(failure(error));
    }
  }
  const whole = (f) => (f === null ? muted("null") : [f.hex && badge("hex"), f.text]);
  fill(body,
    block("Key", record.key),
    block("Value", record.value),
    record.headers.length > 0 && [h("h3", "Headers"), h("dl.headers", record.headers.map(({ key, value }) => [h("dt", whole(key)), h("dd", whole(value))]))],
    record.transactional && h("p.muted", "Written in a transaction, which may be open or aborted."),
    record.cut && (isWhole ? h("p.notice", "The rest is too large for the console. Read it with virga topic consume.") : button("Show the whole record", showAll)));
}

function recordRow(topic, record) {
  const body = h("div.contents");
  const cells = [String(record.partition), String(record.offset), time(record.timestamp), inline(record.key), inline(record.value)];
  const ontoggle = () => body.firstChild || contents(topic, record, body);
  return h("details.record", { ontoggle }, h("summary", cells.map((cell) => h("span", cell))), body);
}

// browser pages through a topic. A tail asks again and again for the page after its last.
export function browser(signal, topic, partitions) {
  const partition = h("select", { onchange: () => seek() });
  const from = select("from", [["newest", "Newest"], ["oldest", "Oldest"], ["offset", "Offset"], ["time", "Time"]], "newest", { onchange: choose });
  const places = { offset: input("offset", { type: "number", min: 0, value: 0 }), time: input("time", { type: "datetime-local", step: 1, value: time(Date.now() - 3600000).slice(0, 19) }) };
  const place = h("div");
  const tailButton = h("button.tail", { type: "button", "aria-pressed": "false", onclick: () => (tail ? stopTail() : startTail()) }, "Tail");
  const [problem, rows, footer] = [h("div"), h("div"), h("div.toolbar.pager")];
  const head = h("div.head", ["Partition", "Offset", "Time", "Key", "Value"].map((title) => h("span", title)));
  const status = h("span.muted");
  const older = button("Older", () => show({ seek: "before", cursor: page.first }));
  const newer = button("Newer", () => show({ seek: "after", cursor: page.next }));
  let page, latest, tail, listed;

  function resize(n) {
    if (n === listed) return;
    const chosen = partition.value;
    fill(partition, n <= maxPartitions && h("option", { value: "" }, "All"), Array.from({ length: n }, (_, i) => h("option", String(i))));
    partition.value = chosen || partition.options[0].value;
    listed = n;
  }

  // read returns nothing if it failed, or another has been started since.
  async function read(query) {
    const reading = (latest = call("records/read", { topic, partition: numberOrNull(partition.value), ...query }));
    try {
      const got = await reading;
      if (reading !== latest) return undefined;
      fill(problem);
      return (page = got);
    } catch (error) {
      if (reading !== latest) return undefined;
      fill(problem, failure(error));
      if (error.status < 500 && error.status !== 0 && error.status !== 429) stopTail();
      return undefined;
    }
  }

  function draw() {
    const made = page.records.map((record) => recordRow(topic, record));
    const advice = page.older || page.newer ? "There are offsets on another page." : "Send one, or start a producer.";
    fill(rows, made.length ? (from.value === "newest" ? made.reverse() : made) : empty("No records here", advice));
    paging();
  }

  function paging() {
    older.disabled = Boolean(tail) || !page?.older;
    newer.disabled = Boolean(tail) || !page?.newer;
    tailButton.ariaPressed = Boolean(tail);
    fill(status, tail ? "Waiting for new records…" : page && `${plural(page.records.length, "record")}; ${count(page.older)} offsets before, ${count(page.newer)} after`);
  }

  async function show(query) {
    stopTail();
    if (await read(query)) draw();
  }

  function seek() {
    const at = { offset: places.offset.valueAsNumber, time: new Date(places.time.value).getTime() }[from.value];
    if (Number.isNaN(at)) return fill(problem, failure(new Error(`Enter the ${from.value} to start from`)));
    return show({ seek: from.value, at });
  }

  function choose() {
    fill(place, places[from.value] && field(from.value === "time" ? "Local time" : "Offset", places[from.value]));
    seek();
  }

  function startTail() {
    tail = new AbortController();
    from.value = "newest";
    fill(place);
    paging();
    let begun = false;
    every(1000, AbortSignal.any([signal, tail.signal]), async () => {
      const cursor = page?.next;
      const skipped = begun && page.newer > maxTailLag;
      if (!(await read(begun && !skipped ? { seek: "after", cursor } : { seek: "newest" }))) return;
      if (!begun) {
        begun = true;
        return draw();
      }
      const unseen = page.records.filter((record) => record.offset >= (cursor[record.partition] ?? 0));
      if (unseen.length === 0) return;
      rows.querySelector(".empty")?.remove();
      if (skipped) rows.prepend(h("div.gap", "Records came too fast, and some are left out here."));
      rows.prepend(...unseen.map((record) => recordRow(topic, record)).reverse());
      while (rows.children.length > maxTailRows) rows.lastChild.remove();
    });
  }

  function stopTail() {
    if (!tail) return;
    tail.abort();
    tail = latest = undefined;
    paging();
    fill(status, "The tail has stopped.");
  }

  resize(partitions);
  fill(footer, status, older, newer);
  paging();
  seek();
  const onsubmit = (event) => [event.preventDefault(), seek()];
  const controls = h("form.toolbar", { onsubmit }, field("Partition", partition), field("From", from), place, h("button", "Read"), tailButton);
  return Object.assign(h("div", controls, problem, h("div.table.records", head, rows), footer), { resize, refresh: () => tail || seek() });
}

function parseHeaders(text) {
  return text.split("\n").filter((line) => line.trim()).map((line) => {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`The header "${line}" is not NAME=VALUE`);
    return { key: line.slice(0, at), value: line.slice(at + 1) };
  });
}

export function send(topic, sent) {
  const value = h("textarea", { name: "value", rows: 7, spellcheck: "false" });
  dialog(`Send a record to ${topic}`, {
    fields: [
      row(field("Key", input("key", { placeholder: "null" })), field("Partition", input("partition", { type: "number", min: 0, placeholder: "by the key" }))),
      field("Value", value),
      checkbox("tombstone", "A null value, which deletes the key in a compacted topic", { onchange: (event) => (value.disabled = event.target.checked) }),
      field("Headers", h("textarea", { name: "headers", rows: 2, spellcheck: "false" }), "One NAME=VALUE on each line."),
    ],
    action: "Send",
    async submit(values) {
      const record = { topic, partition: numberOrNull(values.partition), key: values.key || null, value: values.tombstone ? null : value.value, headers: parseHeaders(values.headers) };
      const { partition, offset } = await call("records/send", record);
      toast(`Sent to partition ${partition}, at offset ${offset}.`);
      sent();
    },
  });
}

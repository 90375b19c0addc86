// Usage: playwright flow.js CHROMIUM URL PASSWORD OPEN_URL OTHER_SITE [SCREENSHOT_DIRECTORY]
// console_test.go has filled the cluster at URL. The one at OPEN_URL is empty, and has no logins.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const [executablePath, url, password, openURL, otherSite, pictures] = process.argv.slice(2);
const html = `<img src=x onerror="window.injected=1"><script>window.injected=1</script><b>bold</b>`;
let page;

const role = (name, text, within = page) => within.getByRole(name, { name: text, exact: true });
const see = (text, within = page) => within.getByText(text).first().waitFor();
const row = (text) => page.getByRole("row").filter({ hasText: text });
const dialog = () => page.getByRole("dialog");
const go = (section) => role("link", section, page.locator("header")).click();
const picture = (name) => pictures && page.screenshot({ path: `${pictures}/${name}.png` });

async function enter(values, within = dialog()) {
  for (const [label, value] of Object.entries(values)) await within.getByLabel(label, { exact: true }).fill(value);
}

async function finish(action) {
  await role("button", action, dialog()).click();
  await dialog().waitFor({ state: "detached" });
}

async function logIn(user, secret) {
  await enter({ User: user, Password: secret }, page.locator(".login"));
  await page.keyboard.press("Enter");
}

async function send(values) {
  await role("button", "Send a record").click();
  await enter(values);
  await picture("send");
  await finish("Send");
}

const steps = {
  async "logs in"() {
    await page.goto(url);
    await logIn("admin", "wrong");
    await see("Authentication failed");
    await picture("login");
    await logIn("admin", password);
    await see("Healthy");
    await page.reload();
    await see("Healthy");
  },

  async "creates a topic"() {
    await go("Topics");
    await role("button", "Create topic").click();
    await enter({ Name: "not a name", Partitions: "2", Retention: "12 h", Description: html, Tags: "<i>demo</i>" });
    await role("button", "Create", dialog()).click();
    await see("INVALID_TOPIC_EXCEPTION", dialog());
    await picture("create");
    await enter({ Name: "greetings" });
    await finish("Create");
    await see("No records here");
  },

  async "sends and reads a record that holds HTML"() {
    await send({ Key: html, Partition: "0", Value: html, Headers: `<u>=${html}` });
    await page.locator("summary").click();
    await page.locator(".headers").waitFor();
    assert.deepEqual(await page.locator(".contents pre, .headers dd").allTextContents(), [html, html, html]);
    assert.equal(await page.locator(".description").textContent(), html);
    assert.equal(await page.locator("main :is(img, script, b, i, u)").count(), 0);
    assert.equal(await page.evaluate("window.injected"), undefined);
    await picture("html");
  },

  async "changes the mode and adds partitions"() {
    await role("button", "Edit").click();
    await dialog().getByLabel("Storage mode").selectOption("tiered");
    await finish("Save");
    await see("tiered", page.locator(".stats"));
    await role("link", "partitions").click();
    await role("button", "Add partitions").click();
    await finish("Add");
    await page.locator("tbody tr").nth(2).waitFor();
    await role("link", "properties").click();
    await role("button", "Edit max.message.bytes").click();
    await enter({ Value: "5000" });
    await finish("Save");
    await see("set on the topic", row("max.message.bytes").filter({ hasText: "5000" }));
    const edited = await row("max.message.bytes").boundingBox();
    assert.ok(edited.y >= 0 && edited.y < page.viewportSize().height, "the property has left the view");
    await picture("properties");
  },

  async "sees a group's lag"() {
    await go("Groups");
    assert.equal(await row("billing").getByRole("cell").last().textContent(), "42");
    await picture("groups");
    await role("link", "billing").click();
    await role("heading", "Partitions").waitFor();
    assert.deepEqual(await page.locator("td:has(+ .bar)").allTextContents(), ["0", "7", "35"]);
    await picture("group");
  },

  async "searches with the keyboard, and browses"() {
    await go("Topics");
    await row("clicks").waitFor();
    await picture("topics");
    await page.keyboard.type("/checkout");
    await row("clicks").waitFor({ state: "detached" });
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await see("99 records; 21 offsets before");
    await role("button", "Older").click();
    await see("21 records; 0 offsets before");
    await page.getByLabel("Partition", { exact: true }).selectOption("1");
    await page.getByLabel("From").selectOption("offset");
    await role("spinbutton", "Offset").fill("37");
    await page.keyboard.press("Enter");
    await see("3 records; 37 offsets before");
    await page.locator("summary").first().press("Enter");
    assert.equal(await page.locator("pre").nth(1).textContent(), '{\n  "id": 90071992547409112,\n  "items": []\n}');
    await picture("records");
    await page.getByLabel("From").selectOption("time");
    await see("40 records; 0 offsets before");
  },

  async "tails"() {
    await page.goto(`${url}/#/topics/clicks`);
    await role("button", "Tail").click();
    await page.locator("summary").nth(110).waitFor();
    await picture("tail");
    await role("button", "Tail").click();
    const values = await page.locator("summary > :last-child").allTextContents();
    assert.equal(new Set(values).size, values.length);
  },

  async "draws the charts"() {
    await go("Overview");
    for (const value of [/^[1-9].*B\/s$/, /^[\d.]+ m?s$/, /^\$[1-9]/]) await see(value, page.locator(".legend"));
    if (pictures) await page.waitForTimeout(40000);
    await picture("overview");
    await page.emulateMedia({ colorScheme: "dark" });
    await picture("dark");
    await page.emulateMedia({ colorScheme: "light" });
  },

  async "deletes a topic only when it is named"() {
    await page.goto(`${url}/#/topics/orders`);
    await role("button", "Delete").click();
    await dialog().getByRole("textbox").fill("order");
    await page.keyboard.press("Enter");
    await see("nothing was deleted");
    await dialog().getByRole("textbox").fill("orders");
    await finish("Delete the topic");
    await row("clicks").waitFor();
    assert.equal(await row("orders").count(), 0);
  },

  async "makes a user and its ACLs"() {
    await go("Users");
    await role("button", "Create user").click();
    await enter({ Name: "reader", Password: password });
    await finish("Create");
    await row("reader").waitFor();
    await picture("users");
    await go("ACLs");
    await role("button", "Create ACL").click();
    await enter({ User: "reader", Name: "greetings" });
    for (const operation of ["read", "write"]) await role("checkbox", operation).check();
    await picture("acl");
    await finish("Create");
    await row("write").getByRole("button").click();
    await finish("Delete the ACL");
    await row("write").waitFor({ state: "detached" });
    await picture("acls");
  },

  async "fits a phone"() {
    await page.setViewportSize({ width: 360, height: 740 });
    for (const [place, sign] of [["", ".charts"], ["topics", "table"], ["topics/greetings", "summary"], ["groups/analytics", "table"], ["acls", "table"]]) {
      await page.goto(`${url}/#/${place}`);
      await page.reload();
      await page.locator(sign).first().waitFor();
      await picture(`phone-${place.replace("/", "-")}`);
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, `#/${place} is too wide`);
    }
  },

  async "is held to a user's rights"() {
    await role("button", "Log out").click();
    await logIn("reader", password);
    await see("the ACLs do not allow it to User:reader");
    await go("Topics");
    await role("link", "greetings").click();
    await see("bold", page.locator("summary"));
    await role("button", "Send a record").click();
    await role("button", "Send", dialog()).click();
    await see("TOPIC_AUTHORIZATION_FAILED", dialog());
    await picture("denied");
  },

  async "needs no login without --auth, and still keeps other sites out"() {
    const other = await page.context().browser().newPage();
    await other.goto(otherSite);
    const outcomes = await other.evaluate(async (api) => {
      const tries = [{ mode: "no-cors" }, { mode: "cors" }, { mode: "cors", headers: { "Content-Type": "application/json" } }];
      const settled = await Promise.allSettled(tries.map((how) => fetch(api, { ...how, method: "POST", body: '{"name":"planted"}' })));
      return settled.map(({ status }) => status);
    }, `${openURL}/api/topics/create`);
    assert.deepEqual(outcomes, ["rejected", "rejected", "rejected"]);
    await other.close();

    await page.goto(`${openURL}/#/topics`);
    await see("No topics");
    await picture("empty");
    await go("ACLs");
    await see("ACLs are off");
  },
};

async function main() {
  const browser = await chromium.launch({ executablePath });
  try {
    page = await browser.newPage({ viewport: { width: 1120, height: 720 } });
    page.setDefaultTimeout(60000);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("request", (request) => [url, openURL].includes(new URL(request.url()).origin) || faults.push(`it loads ${request.url()}`));
    page.on("console", (message) => message.location().url.includes("/api/") || faults.push(message.text()));
    for (const [name, step] of Object.entries(steps)) {
      console.log(`${process.uptime().toFixed(1)} s: ${name}`);
      await step().catch(async (error) => faults.push(error.stack, await page.locator("body").innerText()));
      assert.equal(faults.join("\n"), "");
    }
  } finally {
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});

// Follows docs/guides/jupyter.md: its commands as they stand, and its people in Chromium.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { launchBrowser } from "../console/support/browser.js";
import { scratchDirectory, startProgram, until, useFixture } from "../console/support/resources.js";
import { TOLLBOOK, newPage, passProvider, startProvider } from "./support.js";

const GROUPS = { ada: ["data"], grace: ["sre"], noor: ["sre"] };
const blocks = [...readFileSync("docs/guides/jupyter.md", "utf8").matchAll(/^```sh\n([^]*?)^```/gm)].map((it) => it[1]);

/** `jupyter lab` on the test's own Python and notebooks. It fetches no news and no extensions. */
function provideCommands(home) {
  const [bin, notebooks] = ["bin", "notebooks"].map((name) => join(home, name));
  [bin, notebooks].forEach((directory) => mkdirSync(directory));
  const find = "import jupyterlab; print(jupyterlab.__path__[0] + '/..')";
  const packages = execFileSync("jupyterlab-python", ["-c", find], { encoding: "utf8" }).trim();
  const script = `#!/bin/sh
shift && cd '${notebooks}' || exit
export JUPYTER_PATH='${packages}/share/jupyter' JUPYTERLAB_DIR='${packages}/share/jupyter/lab'
exec jupyterlab-python -m jupyterlab --allow-root --ip=127.0.0.1 --LabApp.news_url=None --LabApp.extension_manager=readonly \\
  --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate "$@"
`;
  writeFileSync(join(bin, "jupyter"), script, { mode: 0o755 });
  symlinkSync(TOLLBOOK, join(bin, "tollbook"));
  const cell = { id: "a", cell_type: "code", source: "6 * 7", metadata: {}, outputs: [], execution_count: null };
  const metadata = { kernelspec: { name: "python3", display_name: "Python 3" } };
  for (const name of Object.keys(GROUPS)) {
    const notebook = { nbformat: 4, nbformat_minor: 5, metadata, cells: [cell] };
    writeFileSync(join(notebooks, `${name}.ipynb`), JSON.stringify(notebook));
  }
  return bin;
}

const guide = useFixture(async (it, cleanUp) => {
  const [provider, home] = [await startProvider(cleanUp, (user) => GROUPS[user]), scratchDirectory(cleanUp)];
  const PATH = `${provideCommands(home)}:${process.env.PATH}`;
  const env = { ...process.env, ...provider.settings, PATH, HOME: home, PORT: "0", JUPYTER_PORT: "0" };
  for (const [, name] of blocks.shift().matchAll(/(\w+)=/g)) assert.ok(name in env, name);

  /** Starts the next block, which stays running, and returns what `pattern` finds in its output. */
  it.start = (pattern) => {
    const command = ["bash", "-c", `exec ${blocks.shift().replace(/&\n$/, "")}`];
    return startProgram(cleanUp, command, env, (output) => output.match(pattern)?.[1]);
  };
  it.run = async () => (await promisify(execFile)("bash", ["-euc", `exec 2>&1\n${blocks.shift()}`], { env })).stdout;
  env.JUPYTER_PORT = await it.start(/http:\/\/127\.0\.0\.1:([1-9]\d*)\/lab/);
  env.PORT = await it.start(/Portal +\S+:(\d+)[^]*Ctrl-C/);
  [it.site, it.portal] = ["notebooks.localhost", "127.0.0.1"].map((host) => `http://${host}:${env.PORT}`);
  provider.allow(it.portal, it.site);
  it.browser = await launchBrowser();
  cleanUp(() => it.browser.close());
});

async function openNotebook(t, user) {
  const page = await newPage(t, guide.browser);
  await page.goto(`${guide.site}/lab/workspaces/${user}/tree/${user}.ipynb`);
  await passProvider(page, user);
  await page.locator(".jp-Notebook").getByText("6 * 7").waitFor();
  return page;
}

async function runCell(page) {
  await page.getByText("Python 3 (ipykernel) | Idle").waitFor();
  await page.locator(".jp-Notebook").getByText("6 * 7").click();
  await page.keyboard.press("Control+Enter");
  await page.locator(".jp-OutputArea-output").getByText("42", { exact: true }).waitFor();
}

/** With no `user`, the provider knows who it is. */
async function openPortal(page, view, user) {
  await page.goto(`${guide.portal}/tollbook/${view}`);
  await press(page, "Sign in with SSO");
  await passProvider(page, user);
  return page;
}

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const startKernel = (page) => page.evaluate(async () => (await fetch("/api/kernels", { method: "POST" })).status);

test("JupyterLab behind single sign-on: a cell, a shift, and a leaver", async (t) => {
  await guide.run();
  const ada = await openNotebook(t, "ada");
  await runCell(ada);
  assert.match(await guide.run(), /"name": "python3"/);
  await ada.close();

  const grace = await openNotebook(t, "grace");
  assert.equal(await startKernel(grace), 403);
  const asking = await openPortal(await grace.context().newPage(), "#me");
  await press(asking, "Ask for operator in default");
  await asking.getByLabel("Reason", { exact: true }).fill("INC-7");
  await press(asking, "Send request");
  await asking.getByText("Asked for operator in default.").waitFor();
  await asking.close();
  const noor = await openPortal(await newPage(t, guide.browser), "#approvals", "noor");
  await noor.getByText("user:sso:grace asks for the role operator").first().waitFor();
  await press(noor, "Approve");
  await press(noor, "Approve request");
  await noor.getByText("Approved by user:sso:noor").waitFor();
  assert.match(await guide.run(), /user:sso:grace +operator/);
  const sockets = [];
  grace.on("websocket", (socket) => sockets.push(socket));
  await grace.reload();
  await runCell(grace);

  const open = sockets.filter((socket) => socket.url().includes("/channels") && !socket.isClosed());
  assert.ok(open.length > 0);
  assert.match(await guide.run(), /operator/);
  await until(() => open.every((socket) => socket.isClosed()));
  assert.equal(await startKernel(grace), 401);
  await grace.goto(`${guide.site}/lab`);
  await grace.getByRole("link", { name: "Sign in again" }).click();
  await passProvider(grace);
  await grace.getByRole("heading", { name: "Your sign-in is not accepted" }).waitFor();
  assert.match(await grace.locator("code").innerText(), /^[\da-f-]{36}$/);
  assert.deepEqual(blocks, []);
});

// Loads the page that its argument names, prints its title, and saves a screenshot in /shots.
"use strict";

const fs = require("node:fs");
const { chromium } = require("playwright-core");

// The task's connections end at cordon, under the task's own certificate authority, which cordon
// appends to the system's bundle. Chromium ignores that bundle, but takes authorities as a policy.
function trustTheTasksAuthority() {
  const bundle = fs.readFileSync(process.env.SSL_CERT_FILE, "utf8");
  const certificates = [...bundle.matchAll(/-----BEGIN CERTIFICATE-----([^-]+)/g)];
  const policy = { CACertificates: certificates.map((match) => match[1].replace(/\s/g, "")) };

  fs.mkdirSync("/etc/chromium/policies/managed", { recursive: true });
  fs.writeFileSync("/etc/chromium/policies/managed/task.json", JSON.stringify(policy));
}

async function main(url) {
  trustTheTasksAuthority();

  // Playwright starts Chromium without its own sandbox. The VM is the sandbox here.
  const browser = await chromium.launch({ executablePath: "/usr/lib/chromium/chromium" });
  const page = await browser.newPage({ viewport: { width: 800, height: 600 } });
  page.setDefaultTimeout(0); // the spec's `time` is the limit

  await page.goto(url);
  await page.screenshot({ path: "/shots/page.png" });
  console.log(await page.title());
  await browser.close();
}

main(process.argv[2]);

import type { Browser, Page } from "playwright-core";
import { expect, test, vi } from "vitest";
import { launchChromium } from "../../support/browser.js";
import { Lab } from "../../support/lab.js";
import { needPrograms } from "../../support/tools.js";

export const FLAGS = ["--max-running", "2"];

/** Waits until the expectations in `check` hold. */
export const eventually = <T>(check: () => Promise<T>) => vi.waitFor(check, { timeout: 30_000, interval: 100 });
export const newToken = async (lab: Lab) => (await lab.api.call("POST", "/tokens", {})).token;

/** Brings a killed daemon back at the address that the page knows. */
export const revive = (lab: Lab, flags = FLAGS) => lab.serve([...flags, "--port", new URL(lab.url).port]);

export class Tab {
  constructor(readonly page: Page) {}

  see = (text: string | RegExp) => this.page.getByText(text).first().waitFor();
  miss = (text: string | RegExp) => this.page.getByText(text).first().waitFor({ state: "detached" });
  button = (name: string) => this.page.getByRole("button", { name, exact: true });
  press = (name: string) => this.button(name).click();
  follow = (name: string) => this.page.getByRole("link", { name, exact: true }).first().click();
  open = (lab: Lab, view: string) => this.page.goto(`${lab.url}/#${view}`);
  texts = (selector: string) => this.page.locator(selector).allTextContents();
  jobNames = () => this.texts("table.jobs .job-link .clip");

  /** Another tab of the same browser profile. */
  another = async () => new Tab(await this.page.context().newPage());

  async signIn(lab: Lab) {
    await this.page.goto(`${lab.url}/#token=${await newToken(lab)}`);
    await this.see("Sign out");
  }

  /** The rows of a table, each keyed by the columns' titles. */
  table(name: string): Promise<Array<Record<string, string>>> {
    return this.page.locator(`table.${name} tbody tr`).evaluateAll((rows) =>
      rows.map((row) => {
        const titles = row.closest("table").tHead.rows[0].cells;
        return Object.fromEntries([...row.cells].map((cell, at) => [titles[at].textContent, cell.textContent]));
      }),
    );
  }
}

interface Shared {
  daemon: Lab;
  starting?: Promise<[Browser, Lab]>;
}

/** All tests share one browser and one daemon. Each gets a fresh profile, and its jobs are cancelled after it. */
export const it = test.extend<{ shared: Shared; browser: Browser; tab: Tab; lab: Lab }>({
  shared: [
    // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's needs from this pattern.
    async ({}, use) => {
      const shared: Shared = { daemon: new Lab() };
      await use(shared);
      const [browser] = (await shared.starting) ?? [];
      await Promise.all([browser?.close(), shared.daemon.close()]);
    },
    { scope: "file" },
  ],
  browser: async ({ skip, shared }, use) => {
    needPrograms({ skip }, "chromium");
    shared.starting ??= Promise.all([launchChromium(), shared.daemon.serve(FLAGS)]);
    await use((await shared.starting)[0]);
  },
  tab: async ({ browser }, use) => {
    const profile = await browser.newContext({
      viewport: { width: 1200, height: 800 },
      locale: "en-GB",
      timezoneId: "UTC",
      hasTouch: true,
    });
    const faults: string[] = [];
    profile.on("weberror", (failure) => faults.push(failure.error().stack));
    profile.on("console", (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
    profile.on(
      "request",
      (request) => /^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url()) || faults.push(request.url()),
    );
    await use(new Tab(await profile.newPage()));
    await profile.close();
    expect(faults).toEqual([]);
  },
  lab: async ({ browser: _started, shared: { daemon } }, use) => {
    await use(daemon);
    const jobs = await daemon.api.get("/jobs");
    const ids = new Set<string>(jobs.map(({ id, arrayId }) => arrayId ?? id).reverse());
    for (const id of ids) await daemon.api.call("POST", `/jobs/${id}/cancel`, { force: true });
    for (const id of ids) await daemon.ended(id);
  },
});

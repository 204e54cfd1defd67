import { expect } from "vitest";
import { processState } from "../../support/lab.js";
import { eventually, it, newToken, revive } from "./support.js";

it("shows a viewer no command or log, and acts only with a token, and never on a double tap", async ({ tab, lab }) => {
  const { page } = tab;
  const id = await lab.submit("echo first; exec sleep 600");
  const { pid } = await lab.reaches(id, "running");
  await page.setViewportSize({ width: 360, height: 700 });
  await tab.open(lab, `/jobs/${id}`);
  await tab.see("Sign in to read it");
  expect(await page.content()).not.toContain("echo first");

  await tab.press("Pause");
  await page.getByLabel("Token").fill("fw_wrong");
  await tab.press("Use token");
  await tab.see("The token is unknown");
  await page.getByLabel("Token").fill(await newToken(lab));
  await tab.miss("The token is unknown");
  await tab.press("Use token");
  await page.locator(".log", { hasText: "first" }).waitFor();
  await tab.see("sh -c 'echo first; exec sleep 600'");

  // The second tap goes to the confirmation wherever it appears, and before any timer can run.
  await tab.button("Cancel job").evaluate(async (button: HTMLElement) => {
    button.click();
    await Promise.resolve();
    document.querySelector<HTMLElement>("button.danger")!.click();
  });
  await tab.press("Keep it");
  expect(await lab.job(id)).toMatchObject({ state: "running", cause: null });
  await tab.press("Cancel job");
  await tab.press("Really cancel it");
  await page.locator(".job-heading .badge.cancelled").waitFor();
  expect(processState(pid)).toBeNull();
});

it("acts with more logs open than a browser has connections, and a revoked token ends them all", async ({
  tab,
  lab,
}) => {
  const id = await lab.submit("echo secret; exec sleep 600");
  await tab.signIn(lab);
  // A held job's page follows its log too, and has no charts to draw.
  const held = await lab.submit("echo secret", { hold: true });
  const tabs = [tab];
  for (let count = 0; count < 6; count++) {
    tabs.unshift(await tab.another());
    await tabs[0].page.setViewportSize({ width: 320, height: 200 });
    await tabs[0].open(lab, `/jobs/${held}`);
    await tabs[0].see("No output.");
  }
  await tab.open(lab, `/jobs/${id}`);
  await tab.page.locator(".log", { hasText: "secret" }).waitFor();
  await tab.press("Pause");
  await lab.reaches(id, "paused");

  await lab.api.call("DELETE", "/tokens");
  for (const one of tabs) {
    await one.see("Sign in to read it");
    expect(await one.page.content()).not.toContain("secret");
  }
});

it("drops an error when it stops being true", async ({ tab, lab }) => {
  const id = await lab.submit("sleep 600");
  await lab.reaches(id, "running");
  await tab.signIn(lab);
  await tab.open(lab, `/jobs/${id}`);
  await tab.page.route("**/pause", (route) => route.abort());
  await tab.press("Pause");
  await tab.see("The daemon cannot be reached.");
  await lab.api.call("POST", `/jobs/${id}/pause`);
  await tab.button("Resume").waitFor();
  await tab.page.getByRole("alert").waitFor({ state: "detached", timeout: 5000 });
});

it("keeps a drag of beta that begins just after a policy is chosen", async ({ tab, lab }) => {
  const { page } = tab;
  await tab.open(lab, "/allocator");
  expect(await tab.button("drf").isDisabled()).toBe(true);
  await tab.signIn(lab);
  expect(page.url()).not.toContain("fw_");
  await tab.follow("Allocator");
  await tab.press("drf");
  const slider = page.getByRole("slider").first();
  const { x, y, width, height } = (await slider.boundingBox())!;
  await page.mouse.move(x + width / 2, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + width - 1, y + height / 2);
  // The stream tells of the new policy while the button is still held.
  const drawn = async () => Number(await page.locator(".plot").first().getAttribute("data-samples"));
  await eventually(async () => expect((await lab.api.get("/policy")).name).toBe("drf"));
  const before = await drawn();
  await eventually(async () => expect(await drawn()).toBeGreaterThan(before + 1));
  await page.mouse.up();
  await eventually(async () => expect(await lab.api.get("/policy")).toMatchObject({ name: "drf", beta: 32 }));
  await slider.press("ArrowLeft");
  await eventually(async () => expect(await lab.api.get("/policy")).toMatchObject({ name: "drf", beta: 16 }));
});

it("signs every tab out while the daemon is down, and marks the policy that its restart resets", async ({
  tab,
  lab,
}) => {
  await lab.api.call("PATCH", "/policy", { name: "drf" });
  const id = await lab.submit("echo secret; exec sleep 600");
  await tab.signIn(lab);
  const other = await tab.another();
  await other.open(lab, `/jobs/${id}`);
  await other.page.locator(".log", { hasText: "secret" }).waitFor();
  await lab.killDaemon();
  await other.see("This is how things stood");
  expect(await other.button("Pause").isDisabled()).toBe(true);

  await tab.page.getByRole("button", { name: "Sign out" }).click();
  await other.button("Sign in").waitFor();
  expect(await other.page.content()).not.toContain("secret");
  await revive(lab);
  await other.see("Sign in to read it");
  await other.follow("History");
  await other.see(/A restart set the policy to fea .* It was drf/);
});

import { expect } from "vitest";
import { eventually, it } from "./support.js";

it("finds a failed job behind 500 others, from any view, by search, state and paging", async ({ tab, lab }) => {
  await lab.ended(await lab.submit("exit 7", { name: "needle_1%" }));
  await lab.reaches(await lab.submit("sleep 600", { name: "elder" }), "running");
  const hay = await lab.submit("true", { name: "hay", array: "1-500", hold: true });
  await tab.open(lab, "/jobs");
  await tab.see("Older jobs");
  expect((await tab.jobNames()).slice(0, 2)).toEqual(["elder", "hay"]);
  await lab.api.call("POST", `/jobs/${hay}/cancel`, {});

  await tab.follow("Queue");
  // Typing must not wait for this event, which a busy browser delivers late.
  await tab.page.evaluate(() => addEventListener("hashchange", (event) => event.stopImmediatePropagation(), true));
  await tab.page.getByLabel("Find jobs").pressSequentially("LE_1%");
  const found = () => eventually(async () => expect(await tab.table("jobs")).toMatchObject([{ State: "failed (7)" }]));
  await found();
  await tab.page.reload();
  await found();
  await tab.follow("Running");
  await tab.see("No running job matches");
  await tab.follow("Ended");
  await found();

  await tab.open(lab, "/jobs?show=ended");
  const seen = new Set<string>();
  for (const last of [301, 101]) {
    await tab.page.locator("tbody tr:last-child", { hasText: `${hay}_${last}` }).waitFor();
    for (const id of await tab.texts("tbody .id")) seen.add(id);
    await tab.follow("Older jobs");
  }
  await tab.see("needle");
  for (const id of await tab.texts("tbody .id")) seen.add(id);
  expect([...seen].filter((id) => id.startsWith(`${hay}_`))).toHaveLength(500);
  await tab.follow("Failed");
  await found();
});

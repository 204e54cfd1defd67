import { expect, test } from "vitest";
import { isSystemUid, lowestOrdinaryUid } from "../../../src/host/logins/accounts.js";

test("root, services, systemd's dynamic users and nobody are never governed", () => {
  expect([0, 1, lowestOrdinaryUid() - 1, 61_184, 65_534].map(isSystemUid)).not.toContain(false);
  expect([lowestOrdinaryUid(), 60_000, 1_234_567_890].map(isSystemUid)).not.toContain(true);
});

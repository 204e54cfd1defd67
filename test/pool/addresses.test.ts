import { expect, test } from "vitest";
import { callerOfPeer } from "../../src/pool/peer-server.js";
import { findOwnAddress } from "../../src/pool/peer-transport.js";

const ROUTES = { self: "127.0.0.1", other: "192.0.2.1" };
const towards = async (host) => ROUTES[host] ?? Promise.reject(new Error("no such host"));

test("a machine announces the address that leads to another, even if its own name is listed first", async () => {
  expect(await findOwnAddress(["self", "unknown", "other"], towards)).toBe("192.0.2.1");
  expect(await findOwnAddress(["self"], towards)).toBe("127.0.0.1");
  await expect(findOwnAddress(["unknown"], towards)).rejects.toThrow(/route to unknown: no such host.*--peer-address/);
});

test("a daemon does not answer a call that was meant for another", () => {
  const request = new Map([["fairwarp-home", "bcdf"]]);
  expect(callerOfPeer(request, "bcdf")).toBeNull();
  expect(() => callerOfPeer(request, "ghjk")).toThrow("--peer-address");
});

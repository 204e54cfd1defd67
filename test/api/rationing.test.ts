import { PassThrough } from "node:stream";
import { beforeEach, expect, test, vi } from "vitest";
import { BY_ADDRESS, Rationing } from "../../src/api/rationing.js";

beforeEach(() => void vi.useFakeTimers());

function open() {
  const rationing = new Rationing(
    { connections: 2, burstRequests: 10, requestsPerSecond: 4 },
    { noun: "user", of: ({ uid }) => uid },
  );
  const connect = (uid: number) => {
    const socket = Object.assign(new PassThrough(), { uid });
    rationing.onConnection(socket);
    return socket;
  };
  const answered = (socket, requests: number) =>
    Array.from({ length: requests }).filter(() => {
      try {
        rationing.onRequest(socket);
        return true;
      } catch {
        return false;
      }
    }).length;
  return { rationing, connect, answered };
}

test("a user's requests are refused past the burst and then the rate, and nobody else's are", () => {
  const { rationing, connect, answered } = open();
  const [greedy, other] = [connect(1), connect(2)];
  expect(answered(greedy, 100)).toBe(10);
  expect(() => rationing.onRequest(connect(1))).toThrow("4 requests a second");
  expect(answered(other, 5)).toBe(5);
  vi.advanceTimersByTime(1000);
  expect(answered(greedy, 100)).toBe(4);
  vi.advanceTimersByTime(3_600_000);
  expect(answered(greedy, 100)).toBe(10);
});

test("connections past the limit are told so and closed, and closing one makes room", async () => {
  const { rationing, connect, answered } = open();
  const sockets = Array.from({ length: 5 }, () => connect(1));
  expect(() => rationing.onRequest(sockets[2])).toThrow("2 connections");
  expect(answered(connect(2), 1)).toBe(1);
  expect(sockets.map(({ destroyed }) => destroyed)).toEqual([false, false, false, true, true]);
  await vi.advanceTimersByTimeAsync(1000);
  expect(sockets.map(({ destroyed }) => destroyed)).toEqual([false, false, true, true, true]);
  sockets[0]!.destroy();
  await vi.advanceTimersByTimeAsync(0);
  expect(answered(connect(1), 1)).toBe(1);
});

test("the addresses of one IPv6 network count as one, and IPv4 addresses each for itself", () => {
  const parties = (...addresses: string[]) =>
    new Set(addresses.map((remoteAddress) => BY_ADDRESS.of({ remoteAddress }))).size;
  expect(parties("2001:db8::1", "2001:db8:0:0:1:2:3:4", "2001:db8::5:0:0:1")).toBe(1);
  expect(parties("2001:db8::1", "2001:db8:0:1::1", "::1", "::ffff:192.0.2.1", "::ffff:192.0.2.2")).toBe(5);
});

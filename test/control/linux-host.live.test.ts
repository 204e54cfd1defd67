import { describe } from "vitest";
import { LiveWorkloads } from "../../src/compare/live/lab.js";
import { packagePath } from "../../src/host/install.js";
import { hostContract, UNIT_SECONDS } from "./host-contract.js";

const LOAD = packagePath("build/Release/fairwarp-cpu-load");

describe("the Host contract", () => {
  hostContract(() => {
    const lab = new LiveWorkloads("auto");
    return {
      host: lab.host,
      start(threads) {
        const command = ["timeout", "60", LOAD, String(UNIT_SECONDS), String(threads)];
        return lab.start({ name: "load", command, device: null, frames: false });
      },
      wait: (seconds) => lab.wait(seconds),
      stopAll: () => lab.stopAll(),
      close: () => lab.close(),
    };
  });
});

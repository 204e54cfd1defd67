import type { Command } from "commander";
import { NoDaemonError, RefusedError } from "../../model/errors.js";
import type { DaemonStatus } from "../../model/lab.js";
import { formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { examineMachine, type Finding } from "../examine.js";
import { printResult } from "../output.js";

export function define(command: Command): void {
  command
    .description(
      "Say what works on this machine, and why. It runs a test job, and exits with 1 if something is broken.",
    )
    .option("--json", "print the findings as JSON")
    .action(async (options: { json?: boolean }) => {
      const client = new Client();
      const checks = [...(await examineMachine(client.home)), await examineDaemon(client)];
      const ok = checks.every(({ state }) => state !== "broken");
      printResult(options, { ok, checks }, () =>
        formatTable<Finding>(
          [
            { title: "CHECK", value: ({ name }) => name },
            { title: "STATE", value: ({ state }) => state },
            { title: "DETAIL", value: ({ detail }) => detail, align: "left" },
          ],
          checks,
        ),
      );
      if (!ok) process.exitCode = 1;
    });
}

async function examineDaemon(client: Client): Promise<Finding> {
  try {
    const { version, cpuControl, cpuControlReason, url } = await client.get<DaemonStatus>("/status");
    const detail = `Version ${version} serves ${url}, and shares the CPU through ${cpuControl}. ${cpuControlReason}`;
    return { name: "daemon", state: "ok", detail };
  } catch (error) {
    if (!(error instanceof NoDaemonError || error instanceof RefusedError)) throw error;
    const isExpected = error instanceof NoDaemonError && !client.home.isShared;
    return { name: "daemon", state: isExpected ? "off" : "broken", detail: error.message };
  }
}

import { type Command, Option } from "commander";
import { isTimeOfDay, parseTime } from "../../input/time.js";
import { InputError } from "../../model/errors.js";
import type { Reservation, ReservationRequest } from "../../model/lab.js";
import { urlSegment } from "../../model/text.js";
import { DAY_SECONDS, MIB, MINUTE_SECONDS } from "../../model/units.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { durationFlag, flag, integerFlag, numberFlag, sizeFlag } from "../flags.js";
import { formatTime, optionalSize } from "../format.js";
import { printResult, printWarning } from "../output.js";

const LONGEST_SECONDS = 3650 * DAY_SECONDS;

interface Options extends Pick<ReservationRequest, "name" | "user" | "node" | "nodes" | "cores" | "gpus"> {
  mem?: number;
  start?: number;
  end?: (startMs: number) => number;
  duration?: number;
  json?: boolean;
}

const COLUMNS: Column<Reservation>[] = [
  { title: "ID", value: (row) => row.id },
  { title: "NAME", value: (row) => row.name, maxWidth: 24 },
  { title: "USER", value: (row) => row.user },
  { title: "NODE", value: (row) => row.node },
  { title: "START", value: (row) => formatTime(row.startAt) },
  { title: "END", value: (row) => formatTime(row.endAt) },
  { title: "CORES", value: (row) => row.cores },
  { title: "MEMORY", value: (row) => optionalSize(row.memoryBytes) },
  { title: "GPUS", value: (row) => row.gpuUuids.length },
];

export function define(command: Command): void {
  const time = flag((text) => parseTime(text, Date.now(), { prefer: "future" }));
  command
    .description(
      "Book cores, memory and GPUs for a period, and print the reservation's id. Jobs enter it with --reservation.",
    )
    .option("--cores <n>", "cores to book", numberFlag(0))
    .option("--mem <size>", "memory to book", sizeFlag(MIB))
    .option("--gpus <n>", "whole GPUs to book", integerFlag(0))
    .option("--start <time>", "as 14:00, tomorrow 9:00, +10m or an ISO time (default: now)", time)
    .addOption(
      new Option("--duration <duration>", "how long it lasts").argParser(durationFlag(MINUTE_SECONDS)).conflicts("end"),
    )
    .option("--end <time>", "when it ends; a time of day is the first after the start", (text) => {
      const fromNowMs = time(text);
      return (startMs: number) => (isTimeOfDay(text) ? parseTime(text, startMs, { prefer: "future" }) : fromNowMs);
    })
    .option("--name <name>", "a name to use in place of its id")
    .option("--user <name>", "book for this user (administrators only)")
    .option("--node <name>", "book on this machine")
    .option("--nodes <n>", "book the same on this many machines of the pool", integerFlag(1))
    .option("--json", "print the reservation as JSON")
    .action(book);
  command
    .command("list")
    .description("list the reservations that have not ended")
    .option("--json", "print them as JSON")
    .action((_, listing: Command) => list(listing.optsWithGlobals()));
  command
    .command("cancel")
    .description("give a reservation up")
    .argument("<id>", "its id or name")
    .option("--json", "print it as JSON")
    .action(async (id: string, _, cancelling: Command) => {
      const options = cancelling.optsWithGlobals();
      printResult(options, await new Client().call("DELETE", `/reservations/${urlSegment(id)}`), () => "");
    });
}

async function list(options: { json?: boolean }): Promise<void> {
  const reservations = await new Client().get<Reservation[]>("/reservations");
  printResult(options, reservations, (rows) => (rows.length > 0 ? formatTable(COLUMNS, rows) : "No reservations."));
}

async function book({ json, ...options }: Options): Promise<void> {
  if (Object.keys(options).length === 0) return list({ json });
  const { start = Date.now(), end, duration, mem, ...rest } = options;
  if (end === undefined && duration === undefined)
    throw new InputError("Say how long the reservation lasts, with --duration or --end.");
  if ((duration ?? 0) > LONGEST_SECONDS) throw new InputError("A reservation can last at most ten years.");
  const [startAt, endAt] = [start, end?.(start) ?? start + duration! * 1000].map((ms) => new Date(ms).toISOString());
  const { warning, ...reservation } = await new Client().call<Reservation & { warning: string | null }>(
    "POST",
    "/reservations",
    {
      ...rest,
      memoryBytes: mem,
      startAt,
      endAt,
    },
  );
  if (warning) printWarning(warning);
  printResult({ json }, reservation, ({ id }) => id);
}

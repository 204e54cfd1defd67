// Rewrites the transcript's answers with those of the real Slurm on PATH: `npx tsx test/slurm/record.ts`, as root.
// It must be a throwaway one that has run no job yet, set up as test/fixtures/slurm/slurm.conf says.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { answerTo, readTranscript, TRANSCRIPT } from "./transcript.js";

/** Slurm's accounts lag behind its queue. */
const ACCOUNTING_LAG_MS = 7000;

const folder = mkdtempSync(join(tmpdir(), "transcript-"));
const entries: string[] = [];
for (const { line } of readTranscript()) {
  if (line.startsWith("sacct ") && !entries.at(-1)?.startsWith("$ sacct ")) await sleep(ACCOUNTING_LAG_MS);
  entries.push(`$ ${line}\n${await answerTo(line, folder, process.env)}`);
}
writeFileSync(TRANSCRIPT, entries.join(""));
rmSync(folder, { recursive: true });

import { dirname, resolve } from "node:path";
import { z } from "zod";
import { readDocument } from "../../input/document.js";
import { uniqueNames } from "../../input/fields.js";
import { suggestName } from "../../input/spelling.js";
import { sourceNameOf } from "../../input/text.js";
import { InputError, messageOf } from "../../model/errors.js";
import { DEFAULT_SETTINGS, type JobRequest, MAX_JOBS_PER_REQUEST, MAX_REQUEST_BYTES } from "../../model/job.js";
import { quoted } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import { JOB_FLAG_NAMES, JOB_FLAGS, type JobFlag, type JobOptions } from "./job-flags.js";
import { asBytes, buildRequest } from "./request.js";
import { absolutePath } from "./submitter.js";

const scalar = z.union([z.string(), z.number(), z.boolean()]);

/** A key of a mix takes the same values as the flag of that name. */
function flagField({ value, read }: JobFlag): z.ZodType<JobOptions | undefined> {
  return (value ? scalar : z.boolean())
    .transform((written, context): JobOptions => {
      try {
        return written === false && !value ? switchedOff(read("")) : read(String(written));
      } catch (error) {
        context.addIssue({ code: "custom", message: messageOf(error) });
        return z.NEVER;
      }
    })
    .optional();
}

function switchedOff(options: JobOptions): JobOptions {
  return Object.fromEntries(Object.keys(options).map((key) => [key, DEFAULT_SETTINGS[key as "exclusive"]]));
}

const flagFields: Record<string, z.ZodType<JobOptions | undefined>> = Object.fromEntries(
  JOB_FLAG_NAMES.filter((name) => name !== "name" && name !== "job-name").map((name) => [
    name.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase()),
    flagField(JOB_FLAGS[name]),
  ]),
);
// The system ends a word at a NUL, and a variable's name at the first equals sign.
const word = scalar.transform(String).refine((text) => !text.includes("\0"), "must not hold a NUL character.");
const env = z.record(z.string().regex(/^[^=\0]+$/, 'a name cannot be empty or hold "=".'), word).default({});

const jobSchema = z
  .strictObject({
    ...flagFields,
    name: scalar.transform(String).optional(),
    command: z.union([z.string().min(1), z.array(word).min(1)], {
      error: "must be a shell line or a list of words.",
    }),
    after: z
      .union([scalar, z.array(scalar).max(MAX_JOBS_PER_REQUEST)])
      .default([])
      .transform((names) => [names].flat().map(String)),
    env,
  })
  .transform(({ name, command, after, env, ...flags }) => ({ name, command, after, env, options: merged(flags) }));

const mixSchema = z.strictObject({
  defaults: z
    .strictObject({ ...flagFields, env })
    .prefault({})
    .transform(({ env, ...flags }) => ({ env, options: merged(flags) })),
  jobs: z.array(jobSchema).min(1).max(MAX_JOBS_PER_REQUEST).superRefine(uniqueNames).superRefine(checkOrder),
});

function merged(flags: object): JobOptions {
  return Object.assign({}, ...Object.values(flags));
}

function checkOrder(jobs: ReadonlyArray<z.output<typeof jobSchema>>, context: z.RefinementCtx): void {
  const earlier = new Set<string>();
  for (const [at, { name, after }] of jobs.entries()) {
    const missing = after.find((wanted) => !earlier.has(wanted));
    if (missing !== undefined) {
      const remedy = earlier.size > 0 ? suggestName(missing, [...earlier]) : "Put that job first.";
      const message = `${quoted(missing)} is not a job above this one. ${remedy}`;
      // Looking for a likely name is slow, so only the first slip is reported.
      context.addIssue({ code: "custom", path: [at, "after"], message });
      return;
    }
    if (name !== undefined) earlier.add(name);
  }
}

/** The jobs of a YAML mix. Flags on the command line override the file. */
export function readMix(path: string, flags: JobOptions): JobRequest[] {
  const { defaults, jobs } = readDocument(path, mixSchema);
  const positionsByName = new Map(jobs.map(({ name }, at) => [name, at]));
  let totalBytes = 0;
  return jobs.map(({ name, command, after, env, options: own }) => {
    const options = { ...defaults.options, ...own };
    const words = typeof command === "string" ? ["/bin/sh", "-c", command] : command;
    const positions = after.map((wanted) => `afterok:#${positionsByName.get(wanted)}`);
    const dependency = [flags.dependency ?? options.dependency ?? [], positions].flat().join(",");
    const request = buildRequest(
      { words: words.map(asBytes), variables: { ...defaults.env, ...env } },
      {
        ...options,
        ...(name === undefined ? {} : { name }),
        ...(options.chdir === undefined ? {} : { chdir: resolve(absolutePath(dirname(path)), options.chdir) }),
        ...flags,
        ...(dependency === "" ? {} : { dependency }),
      },
    );
    totalBytes += JSON.stringify(request).length;
    if (totalBytes <= MAX_REQUEST_BYTES) return request;
    throw new InputError(
      `${sourceNameOf(path)}: its jobs, each with a copy of your environment, are over the limit of ` +
        `${formatSize(MAX_REQUEST_BYTES)}. Split the mix, or give it "export: NONE".`,
    );
  });
}

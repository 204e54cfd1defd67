import { dirname, resolve } from "node:path";
import { z } from "zod";
import { readDocument } from "../../input/document.js";
import { uniqueNames } from "../../input/fields.js";
import { suggestName } from "../../input/spelling.js";
import { messageOf } from "../../model/errors.js";
import { DEFAULT_SETTINGS, type JobRequest } from "../../model/job.js";
import { quoted } from "../../model/text.js";
import { JOB_FLAG_NAMES, JOB_FLAGS, type JobFlag, type JobOptions } from "./job-flags.js";
import { asBytes, buildRequest } from "./request.js";

const MAX_JOBS = 1000;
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
const env = z.record(z.string(), scalar.transform(String)).default({});

const jobSchema = z
  .strictObject({
    ...flagFields,
    name: scalar.transform(String).optional(),
    command: z.union([z.string().min(1), z.array(scalar.transform(String)).min(1)], {
      error: "must be a shell line or a list of words.",
    }),
    after: z
      .union([scalar, z.array(scalar)])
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
  jobs: z.array(jobSchema).min(1).max(MAX_JOBS).superRefine(uniqueNames).superRefine(checkOrder),
});

function merged(flags: object): JobOptions {
  return Object.assign({}, ...Object.values(flags));
}

function checkOrder(jobs: ReadonlyArray<z.output<typeof jobSchema>>, context: z.RefinementCtx): void {
  for (const [at, { after }] of jobs.entries()) {
    const earlier = after.length > 0 ? jobs.slice(0, at).flatMap(({ name }) => name ?? []) : [];
    for (const name of after.filter((wanted) => !earlier.includes(wanted))) {
      const remedy = earlier.length > 0 ? suggestName(name, earlier) : "Put that job first.";
      context.addIssue({
        code: "custom",
        path: [at, "after"],
        message: `${quoted(name)} is not a job above this one. ${remedy}`,
      });
    }
  }
}

/** The jobs of a YAML mix. Flags on the command line override the file. */
export function readMix(path: string, flags: JobOptions): JobRequest[] {
  const { defaults, jobs } = readDocument(path, mixSchema);
  return jobs.map(({ name, command, after, env, options: own }) => {
    const options = { ...defaults.options, ...own };
    const words = typeof command === "string" ? ["/bin/sh", "-c", command] : command;
    const positions = after.map((wanted) => `afterok:#${jobs.findIndex((job) => job.name === wanted)}`);
    const dependency = [flags.dependency ?? options.dependency ?? [], positions].flat().join(",");
    return buildRequest(
      { words: words.map(asBytes), variables: { ...defaults.env, ...env } },
      {
        ...options,
        ...(name === undefined ? {} : { name }),
        ...(options.chdir === undefined ? {} : { chdir: resolve(dirname(path), options.chdir) }),
        ...flags,
        ...(dependency === "" ? {} : { dependency }),
      },
    );
  });
}

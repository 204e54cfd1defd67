/** These libraries obey OMP_NUM_THREADS unless their own variable is set, so ours must not override the user's. */
const OPENMP_FAMILY = [
  "OMP_NUM_THREADS",
  "OPENBLAS_NUM_THREADS",
  "MKL_NUM_THREADS",
  "BLIS_NUM_THREADS",
  "NUMEXPR_NUM_THREADS",
];
const OTHERS = [
  "NUMBA_NUM_THREADS",
  "LOKY_MAX_CPU_COUNT",
  "PYTHON_CPU_COUNT",
  "TF_NUM_INTRAOP_THREADS",
  "OPENCV_FOR_THREADS_NUM",
  "POLARS_MAX_THREADS",
  "RAYON_NUM_THREADS",
  "GOMAXPROCS",
  "JULIA_CPU_THREADS",
];
/** numexpr warns of more than this. */
const MOST_NUMEXPR_THREADS = 64;
/** Lists our defaults as NAME=VALUE, so that a job which is submitted from a job does not take them for the user's. */
const RECORD = "FAIRWARP_THREAD_DEFAULTS";

/**
 * The variables that keep a job's thread pools to `cores`, or with null to their own defaults. A null value removes a
 * variable. `script` is the text of a batch script, which may set OMP_NUM_THREADS itself.
 */
export function threadDefaults(
  cores: number | null,
  variable: (name: string) => string | undefined,
  script: string | null,
): Record<string, string | null> {
  const inherited = variable(RECORD)?.split(",") ?? [];
  if (cores === null && inherited.length === 0) return {};
  const isUsers = (name: string): boolean =>
    variable(name) !== undefined && !inherited.includes(`${name}=${variable(name)}`);
  const choosesOpenMp = isUsers("OMP_NUM_THREADS") || Boolean(script?.includes("OMP_NUM_THREADS="));

  const variables: Record<string, string | null> = {};
  for (const name of [...OPENMP_FAMILY, ...OTHERS].filter((name) => !isUsers(name))) {
    const followsUsers = choosesOpenMp && OPENMP_FAMILY.indexOf(name) > 0;
    const most = name === "NUMEXPR_NUM_THREADS" ? MOST_NUMEXPR_THREADS : Number.POSITIVE_INFINITY;
    variables[name] = cores === null || followsUsers ? null : String(Math.min(Math.ceil(cores), most));
  }
  const given = Object.entries(variables).filter(([, value]) => value !== null);
  return { ...variables, [RECORD]: given.map((entry) => entry.join("=")).join() || null };
}

// The shell scripts through which a login finds the CUDA hook.
import { loginScriptPath, loginsFolder } from "./orders.js";

export const LOGIN_FILE_NAME: string = "fairwarp.sh";
/** In the folder of each login's channel. */
export const VARIABLES_FILE: string = "variables.sh";

export function shellWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** The file that an operator installs. All that can change is in the script that it reads. */
export function loginFile(stateDirectory: string): string {
  const script = shellWord(loginScriptPath(stateDirectory));
  return `# Written by "fairwarp logins install". It loads Fairwarp's CUDA hook for governed users, while the daemon runs.
if [ -r ${script} ]; then . ${script}; fi
`;
}

/** A user's first login waits for its channel, which the daemon makes once it has seen one of their processes. */
export function loginScript(stateDirectory: string, governed: readonly string[], lowestUid: number): string {
  const patterns = governed.map((name) =>
    name.startsWith("@") ? `*:*${shellWord(` ${name.slice(1)} `)}*` : `${shellWord(name)}:*`,
  );
  return `if [ -z "\${FAIRWARP_JOB_ID-}\${CUDA_INJECTION64_PATH-}" ] && [ "$(id -u)" -ge ${lowestUid} ]; then
  case "$(id -un): $(id -Gn 2>/dev/null) " in ${patterns.join(" | ")})
    fairwarp_file=${shellWord(loginsFolder(stateDirectory))}/$(id -u)/${VARIABLES_FILE}
    for fairwarp_try in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do
      if [ -r "$fairwarp_file" ]; then . "$fairwarp_file"; break; fi
      sleep 0.1
    done
    unset fairwarp_file fairwarp_try
  esac
fi
`;
}

/** What ends a command in the foreground: Ctrl-C, a kill, and the loss of its terminal. */
export const ENDING_SIGNALS: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"];

/** The status that a shell gives after Ctrl-C. */
export const INTERRUPTED: number = 130;

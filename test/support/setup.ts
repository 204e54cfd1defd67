import fc from "fast-check";
import { afterEach, vi } from "vitest";

// A fixed seed keeps property tests repeatable. Set TEST_SEED to explore other cases.
fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 20260101) });

// Test files share a process, so a virtual clock left running would stop the next file's timers.
afterEach(() => void vi.useRealTimers());

import { type Browser, chromium } from "playwright-core";
import { findProgram } from "./tools.js";

/** The system's Chromium, which playwright-core already keeps from calling home. */
export function launchChromium(): Promise<Browser> {
  return chromium.launch({ executablePath: findProgram("chromium")!, args: ["--disable-gpu"] });
}

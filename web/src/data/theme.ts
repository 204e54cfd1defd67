import { type Signal, signal } from "@preact/signals";
import { remembered } from "./remembered.js";

export type Theme = "light" | "dark";

const prefersDark: MediaQueryList = matchMedia("(prefers-color-scheme: dark)");
/** Null follows the system. */
const chosen: Signal<string | null> = remembered("theme");
export const theme: Signal<Theme> = signal("light");

function systemTheme(): Theme {
  return prefersDark.matches ? "dark" : "light";
}

export function watchTheme(): void {
  const apply = (): void => {
    const shown = chosen.value === "light" || chosen.value === "dark" ? chosen.value : systemTheme();
    document.documentElement.dataset.theme = shown;
    theme.value = shown;
  };
  chosen.subscribe(apply);
  prefersDark.addEventListener("change", apply);
}

export function toggleTheme(): void {
  const other = theme.value === "dark" ? "light" : "dark";
  chosen.value = other === systemTheme() ? null : other;
}

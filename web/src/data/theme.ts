import { rememberedStore, Store } from "./store.js";

export type Theme = "light" | "dark";

const prefersDark: MediaQueryList = matchMedia("(prefers-color-scheme: dark)");
/** Null follows the system. */
const chosen: Store<string | null> = rememberedStore("theme");
export const theme: Store<Theme> = new Store<Theme>("light");

function systemTheme(): Theme {
  return prefersDark.matches ? "dark" : "light";
}

export function watchTheme(): void {
  const apply = (): void => {
    const shown = chosen.value === "light" || chosen.value === "dark" ? chosen.value : systemTheme();
    document.documentElement.dataset.theme = shown;
    theme.set(shown);
  };
  chosen.subscribe(apply);
  prefersDark.addEventListener("change", apply);
  apply();
}

export function toggleTheme(): void {
  const other = theme.value === "dark" ? "light" : "dark";
  chosen.set(other === systemTheme() ? null : other);
}

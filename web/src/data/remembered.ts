import { type Signal, signal } from "@preact/signals";

/** A value that the browser keeps, and that all its tabs share. The path is in the key, as a proxy may serve several daemons. */
export function remembered(name: string): Signal<string | null> {
  const key = `fairwarp ${location.pathname} ${name}`;
  const shared = signal<string | null>(null);
  const read = (): void => {
    shared.value = localStorage.getItem(key);
  };
  try {
    read();
    shared.subscribe((value) => {
      if (value === null) localStorage.removeItem(key);
      else if (value !== localStorage.getItem(key)) localStorage.setItem(key, value);
    });
    // A page that the Back button restores has missed the other tabs' changes.
    for (const event of ["storage", "pageshow"]) addEventListener(event, read);
  } catch {
    // Where site data is blocked, the value lasts as long as the page.
  }
  return shared;
}

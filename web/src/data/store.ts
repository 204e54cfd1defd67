import { useLayoutEffect, useState } from "preact/hooks";

/** A value that the whole page shares. */
export class Store<T> {
  private readonly listeners: Set<(value: T) => void> = new Set();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of [...this.listeners]) listener(value);
  }

  /** Returns what ends the subscription. */
  subscribe(listener: (value: T) => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);
  useLayoutEffect(() => store.subscribe(setSeen), [store]);
  return store.value;
}

/** A value that the browser keeps. The path is in the key, as a proxy may serve several daemons from one site. */
export function rememberedStore(name: string): Store<string | null> {
  const key = `fairwarp ${location.pathname} ${name}`;
  const store = new Store<string | null>(null);
  try {
    store.set(localStorage.getItem(key));
    store.subscribe((value) => (value === null ? localStorage.removeItem(key) : localStorage.setItem(key, value)));
  } catch {
    // Where site data is blocked, the value lasts as long as the page.
  }
  return store;
}

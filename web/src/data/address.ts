import { type Signal, signal } from "@preact/signals";
import { token } from "./api.js";

/** All that a view shows follows from its address, such as `#/jobs?user=vision`, so any view can be shared. */
export interface Address {
  path: string;
  query: Record<string, string | undefined>;
}

export const address: Signal<Address> = signal({ path: "/", query: {} });

export function withQuery(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return search ? `${path}?${search.replaceAll("%3A", ":")}` : path;
}

export function linkTo(path: string, query: Address["query"] = {}): string {
  return `#${withQuery(path, query)}`;
}

export function jobLink(id: string): string {
  return linkTo(`/jobs/${id}`);
}

/** A view of another machine's monitor. The address is that machine's word, so only a web address becomes a link. */
export function monitorLink({ url }: { url: string }, view: string = ""): string | undefined {
  return /^https?:\/\//.test(url) ? `${url}/${view}` : undefined;
}

/** This view with some of its settings changed. */
export function linkWith(changes: Address["query"]): string {
  return linkTo(address.value.path, { ...address.value.query, ...changes });
}

/** The `hashchange` event comes later, and a redraw before it would take back what has just been typed. */
export function goTo(link: string, how: "assign" | "replace" = "assign"): void {
  location[how](link);
  readAddress();
}

/** Leaves no entry in the browser's history, which suits typing and sorting. */
export function changeQuery(changes: Address["query"]): void {
  goTo(linkWith(changes), "replace");
}

function readAddress(): void {
  const offered = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (offered) {
    // An address that is copied or bookmarked must not carry the token.
    history.replaceState(null, "", "#/");
    token.value = offered;
  }
  const [path, ...search] = location.hash.slice(1).split("?");
  address.value = { path: path || "/", query: Object.fromEntries(new URLSearchParams(search.join("?"))) };
}

export function watchAddress(): void {
  addEventListener("hashchange", readAddress);
  readAddress();
}

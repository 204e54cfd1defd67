import type { VNode } from "preact";
import { address, changeQuery, goTo, linkTo } from "../data/address.js";

/** It stands above every view. A new search begins with all jobs, and the Jobs view can then narrow it. */
export function JobSearch(): VNode {
  const { path, query } = address.value;
  const shown = (path === "/jobs" && query.find) || "";
  const search = (find: string): void => {
    if (path !== "/jobs") goTo(linkTo("/jobs", { find, show: "all" }));
    else changeQuery({ find, before: undefined, show: shown ? query.show : "all" });
  };
  return (
    <input
      type="search"
      aria-label="Find jobs"
      placeholder="Find a job by name, id or user"
      maxLength={200}
      value={shown}
      onInput={(event) => search(event.currentTarget.value)}
    />
  );
}

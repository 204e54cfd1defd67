// A copy of this install that needs nothing of its host: the tarball, the .deb and the hardware check's pack hold one.
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, relative } from "node:path";
import { RefusedError } from "../model/errors.js";
import { packagePath } from "./install.js";

/** Those that were not built are passed over. */
const PARTS = [
  ...["package.json", "LICENSE", "README.md", "bin", "dist", "docs", "examples", "packaging", "share"],
  ...["native", "CMakeLists.txt", "build-hooks/bin", "build-hooks/lib", "build-hooks/share"],
  ...["fairwarp.node", "fairwarp-supervisor", "fairwarp-cpu-load"].map((name) => `build/Release/${name}`),
];
/** The headers let the hardware check's pack build the addon again. */
const NODE_PARTS = ["js_native_api.h", "js_native_api_types.h", "node_api.h", "node_api_types.h"].map(
  (header) => `include/node/${header}`,
);
const BUILD_ONLY_LIBRARY = "cmake-js";
const UNUSED_IN_LIBRARY = /\.([cm]?ts|map|[aco])$|\/(obj|obj\.target|\.deps|\.bin)$|\/(readme|changelog|history)\.md$/i;

/** The folder of every library that the package in a folder needs, directly or not. */
function librariesOf(folder: string, found: Set<string> = new Set()): Set<string> {
  const manifest = join(folder, "package.json");
  const { dependencies = {} } = JSON.parse(readFileSync(manifest, "utf8")) as { dependencies?: object };
  const places = createRequire(manifest).resolve.paths("any")!;
  for (const name of Object.keys(dependencies).filter((name) => name !== BUILD_ONLY_LIBRARY)) {
    const library = places.map((place) => join(place, name)).find(existsSync)!;
    if (!found.has(library)) librariesOf(library, found.add(library));
  }
  return found;
}

/** The shell's part of bin/fairwarp.js, which here starts the Node beside it. That is kept out of bin, and so off PATH. */
function launcher(): string {
  const [shellPart] = /^case .*?(?=^exec node)/ms.exec(readFileSync(packagePath("bin/fairwarp.js"), "utf8"))!;
  return `#!/bin/sh
${shellPart}fairwarp_path=$0
if [ -L "$0" ] || [ "$0" = "\${0%/*}" ]; then fairwarp_path=$(command -p readlink -f "$0"); fi
exec "\${fairwarp_path%/*}/../libexec/node" $node_flag "\${fairwarp_path%/*}/fairwarp.js" "$@"
`;
}

export function copySelfContained(folder: string): void {
  if ((process.config.variables as { node_shared?: boolean }).node_shared) {
    throw new RefusedError("This Node is split into shared libraries and cannot be packed. Use one from nodejs.org.");
  }
  const copy = (from: string, to: string, filter?: (path: string) => boolean): void => {
    if (existsSync(from)) cpSync(from, join(folder, to), { recursive: true, dereference: true, filter });
  };
  for (const part of PARTS) copy(packagePath(part), part);
  const libraries = [...librariesOf(packagePath(""))];
  // A library that lies inside another is copied with it.
  for (const library of libraries.filter((inner) => !libraries.some((outer) => inner.startsWith(`${outer}/`)))) {
    const isUsed = (path: string): boolean => !UNUSED_IN_LIBRARY.test(`/${relative(library, path)}`);
    copy(library, library.slice(library.lastIndexOf("node_modules/")), isUsed);
  }
  const nodePrefix = dirname(dirname(process.execPath));
  copy(process.execPath, "libexec/node");
  for (const part of NODE_PARTS) copy(join(nodePrefix, part), part);
  for (const licence of ["LICENSE", "share/doc/nodejs/LICENSE", "libexec/node.LICENSE"]) {
    copy(join(nodePrefix, licence), "libexec/node.LICENSE");
  }
  writeFileSync(join(folder, "bin/fairwarp"), launcher(), { mode: 0o755 });
}

#!/bin/sh
# Writes the self-contained tarball and the .deb into packages/. `npm run package` builds the JavaScript and runs this.
set -eu
cd "$(dirname "$0")/.."
umask 022
command -v dpkg-deb >/dev/null || { echo "The packages need dpkg-deb, from the package dpkg." >&2; exit 1; }

version=$(node -p 'require("./package.json").version')
name=fairwarp-$version-linux-$(node -p process.arch)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/$name

echo "Compiling for glibc 2.28. The first time takes a few minutes." >&2
sh scripts/build-portable.sh

echo "Gathering $name." >&2
node --input-type=module -e 'import { copySelfContained } from "./build-portable/dist/host/self-contained.js";
  copySelfContained(process.argv[1]);' "$tree"
# A source install may do without any of these, so the build has let them pass.
for part in libexec/node.LICENSE node_modules/better-sqlite3/build/Release/better_sqlite3.node dist/web/index.html \
  build-hooks/lib/libfairwarp-cuda.so build-hooks/lib/libfairwarp-frames.so build-hooks/share/vulkan \
  build-hooks/bin/fairwarp-gpu-load build-hooks/bin/fairwarp-gpu-probe build-hooks/bin/fairwarp-egl-job \
  build-hooks/bin/fairwarp-vulkan-job; do
  [ -e "$tree/$part" ] || { echo "The package would lack $part." >&2; exit 1; }
done
rm -f "$tree/node_modules/better-sqlite3/build/Release/test_extension.node"
rm -r "$tree/packaging/debian"
sh scripts/check-binaries.sh "$tree" >&2

node scripts/write-man-pages.mjs "$tree/share/man/man1"
gzip -9n "$tree"/share/man/man1/*
completion() {
  mkdir -p "$(dirname "$tree/share/$2")"
  "$tree/bin/fairwarp" completions "$1" >"$tree/share/$2"
}
completion bash bash-completion/completions/fairwarp
completion fish fish/vendor_completions.d/fairwarp.fish
mkdir -p "$tree/share/zsh/vendor-completions"
cp packaging/completion.zsh "$tree/share/zsh/vendor-completions/_fairwarp"
chmod -R u=rwX,go=rX "$tree"

echo "Compressing." >&2
mkdir "$work/packages"
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$work/packages/$name.tar.gz" -C "$work" "$name"
sh scripts/build-deb.sh "$tree" "$version" "$work/packages"
rm -rf packages
mv "$work/packages" .
ls packages/*

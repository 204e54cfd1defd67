import { defineConfig } from "vite";

export default defineConfig({
  // Relative addresses let a reverse proxy serve the page under any path.
  base: "./",
  // The content security policy allows no inline assets.
  build: { outDir: "../dist/web", emptyOutDir: true, assetsInlineLimit: 0, modulePreload: false },
});

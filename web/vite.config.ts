import { defineConfig } from "vite";

export default defineConfig({
  // Relative addresses let a reverse proxy serve the page under any path.
  base: "./",
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    // The content security policy allows no inline assets.
    assetsInlineLimit: 0,
    modulePreload: false,
    // On a busy machine this would print a warning in the middle of an install.
    rolldownOptions: { checks: { bundlerTimings: false } },
  },
});

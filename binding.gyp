{
  "variables": {
    # Only a checkout has tests. A new compiler's warning must not fail an install in someone else's CI.
    "in_ci": "<!(test -n \"$CI\" -a -d test && echo 1 || echo 0)",
    "has_static_runtime": "<!(test -f \"$(${CXX:-c++} -print-file-name=libstdc++.a)\" && echo 1 || echo 0)"
  },
  "target_defaults": {
    "include_dirs": ["native"],
    "cflags!": ["-O3"],
    "cflags_cc!": ["-fno-exceptions"],
    "cflags": ["-O2", "-Wall", "-Wextra"],
    "conditions": [["in_ci==1", { "cflags": ["-Werror"] }]]
  },
  "targets": [
    {
      "target_name": "fairwarp",
      "sources": ["<!@(find native/addon native/common -name '*.cc' | sort)"],
      "include_dirs": ["<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": ["NAPI_VERSION=8", "NAPI_CPP_EXCEPTIONS", "NODE_ADDON_API_CPP_EXCEPTIONS_ALL"],
      "cflags": ["-fvisibility=hidden"],
      "libraries": ["-ldl"]
    },
    {
      "target_name": "fairwarp-supervisor",
      "type": "executable",
      "sources": ["<!@(find native/supervisor native/common -name '*.cc' | sort)"],
      "ldflags!": ["-rdynamic"],
      "ldflags": ["-pthread", "-Wl,--gc-sections"],
      # One starts for every job, and loading the shared C++ library would double the time that takes.
      "conditions": [["has_static_runtime==1", { "ldflags": ["-static-libstdc++", "-static-libgcc"] }]]
    },
    {
      "target_name": "fairwarp-cpu-load",
      "type": "executable",
      "sources": ["native/load/cpu_load.cc"],
      "ldflags": ["-pthread"]
    }
  ]
}

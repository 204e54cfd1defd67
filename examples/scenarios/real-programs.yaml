# Unmodified programs: a compressor, a Python loop, and a graphics program with its frames hooked.
# It needs xz, python3, glxgears and a display: xvfb-run -a fairwarp compare real-programs --live
host: { cores: 2 }
duration: 12s
workloads:
  - { name: xz, command: "xz -T8 -1 --block-size=1MiB </dev/urandom >/dev/null" }
  - { name: python, command: [python3, -c, "while True: pass"] }
  - { name: glxgears, command: [glxgears, -geometry, 640x480], frames: true, targetRate: 60 }

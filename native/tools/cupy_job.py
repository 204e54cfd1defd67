"""The hardware check's job of two frameworks: CuPy starts CUDA, and only then is PyTorch imported."""

import cupy
from check_job import main

if int(cupy.arange(5).sum()) != 10:
    raise SystemExit("CuPy cannot add.")

from torch_job import hello, work

main(hello, work)

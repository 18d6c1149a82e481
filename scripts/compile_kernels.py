"""Compile each Triton kernel for an H100, which needs no GPU, and print its use of registers.

The interpreter that the tests use accepts programs that the compiler does not.
"""

import re
import subprocess
import tempfile

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from dualflat.device.fused import screen, sweep

POINTERS = {
    "*fp64": "x origin theta table bests factors shares sums scales scores",
    "*fp32": "norms terms firsts seconds limits",
    "*fp16": "points centres directions",
    "*i64": "listed_rows listed edges",
    "*i32": "pairs winners",
    "*i8": "out",
    "fp32": "cutoff",
}
TYPES = {name: kind for kind, names in POINTERS.items() for name in names.split()}
SCREENS = [
    {"WIDTH": width, "STEP": step, "ROWS": screen._ROWS, "CENTRES": screen._CENTRES}
    for width, step in [(16, 16), (128, 128), (768, 64)]
]
SWEEPS = [{"ROWS": sweep._ROWS, "ENTRIES": 32, "COMPONENTS": size} for size in (16, 64)]
KERNELS = [
    (SCREENS, [screen._least_two, screen._within]),
    (SWEEPS, [sweep._scores, sweep._table_sums]),
    (SWEEPS[:1], [sweep._halves, sweep._pair_scores, sweep._pair_sums]),
]


def usage(kernel, tiles):
    constants = {name: size for name, size in tiles.items() if name in kernel.arg_names}
    types = {name: TYPES.get(name, "i32") for name in kernel.arg_names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, t in enumerate(types.values()) if "*" in t}
    source = ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), screen.LAUNCH)
    with tempfile.NamedTemporaryFile() as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        tool = triton.knobs.nvidia.cuobjdump.path
        report = subprocess.check_output([tool, "-res-usage", file.name], text=True)
    registers, spilled = re.search(r"REG:(\d+) STACK:(\d+)", report).groups()
    shared = compiled.metadata.shared
    return f"{constants}: {registers} registers, {spilled} bytes spilled, {shared:,} shared"


if __name__ == "__main__":
    for sizes, kernels in KERNELS:
        for kernel in kernels:
            for tiles in sizes:
                print(kernel.__name__, usage(kernel, tiles))

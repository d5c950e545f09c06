"""Whether the hot kernels' vectors stay in registers. Run as a script, it compiles them for AVX2 and for aarch64."""

import os
import re
import subprocess
import sys

import numpy as np
from bench import check

TARGETS = {
    "AVX2": ("x86_64-unknown-linux-gnu", "haswell", 32),
    "aarch64": ("aarch64-unknown-linux-gnu", "neoverse-n1", 16),
}


@check
def registers(bench):
    """Vector spills and reloads in each kernel's innermost loops, of all the instructions there"""
    for lanes in (8, 16):
        settings = {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "",
            "NUMBA_CACHE_DIR": str(bench.scratch / str(lanes)),
        }
        yield from subprocess.check_output(
            [sys.executable, __file__, str(lanes)], env=os.environ | settings, text=True
        ).splitlines()


def spills(code, triple, processor, size):
    import llvmlite.binding as llvm

    machine = llvm.Target.from_triple(triple).create_target_machine(processor, opt=3)
    machine.set_asm_verbosity(True)
    module = llvm.parse_assembly(re.sub(r"(?m)^target .*", "", code).replace("@llvm.x86.", "@foreign."))
    module.triple, module.data_layout = triple, str(machine.target_data)
    blocks = re.split(r"(?m)^(?=\.LBB|(?:#|//) %bb)", machine.emit_assembly(module))
    inner = {re.match(r"\.L(BB\w+)", own)[1] for own in blocks if "Inner Loop Header" in own and own.startswith(".L")}
    hot = "".join(own for own in blocks if inner & set(re.findall(r"(?:^\.L|Header=)(BB\w+)", own)))
    spilled = re.findall(f"{size}-byte (?:Folded )?(?:Spill|Reload)", hot)
    return f"{len(spilled)} of {len(re.findall(r'(?m)^ +[a-z]', hot.expandtabs()))}"


def report(lanes):
    import llvmlite.binding as llvm

    from fuselet.runtime import intrinsics

    intrinsics.LANES = lanes  # before any kernel's module reads it
    import fuselet
    from fuselet.dtcwt.analysis import analyse
    from fuselet.dtcwt.synthesis import synthesise
    from fuselet.propagation import _propagate

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    fuselet.fuse(list(np.random.default_rng(0).random((2, 64, 64), np.float32)), "bp")
    for kernel in (analyse, synthesise, _propagate):
        code = kernel.inspect_llvm(kernel.signatures[0])
        print(
            f"{lanes} lanes, {kernel.__name__}:",
            "; ".join(f"{name} {spills(code, *own)}" for name, own in TARGETS.items()),
        )


if __name__ == "__main__":
    report(int(sys.argv[1]))

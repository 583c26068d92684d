"""The lists of flags in Torch's builder, which a setup.py may edit in place."""

from record import Record

# For each list: its backend, the compilers that get it, and what templates/cmake has of it.
LISTS = {
    "COMMON_NVCC_FLAGS": (
        "cuda",
        ("nvcc",),
        "-D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ "
        "-D__CUDA_NO_BFLOAT16_CONVERSIONS__ -D__CUDA_NO_HALF2_OPERATORS__ --expt-relaxed-constexpr",
    ),
    "COMMON_HIP_FLAGS": (
        "rocm",
        ("cxx", "nvcc"),
        "-D__HIP_PLATFORM_AMD__=1 -DUSE_ROCM=1 -DHIPBLAS_V2 -fPIC",
    ),
    "COMMON_HIPCC_FLAGS": (
        "rocm",
        ("nvcc",),
        "-DCUDA_HAS_FP16=1 -D__HIP_NO_HALF_OPERATORS__=1 -D__HIP_NO_HALF_CONVERSIONS__=1 "
        "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1",
    ),
}


def fresh_lists() -> dict[str, list[str]]:
    return {name: flags.split() for name, (_, _, flags) in LISTS.items()}


def edits_for(compiler: str, record: Record) -> tuple[list[str], list[str]]:
    """The flags that undo those that setup.py has removed, and those that it has added."""
    undoing, added = [], []
    for name, (backend, compilers, flags) in LISTS.items():
        if backend != record.backend or compiler not in compilers:
            continue
        before, after = flags.split(), record.helpers[name]
        added += [flag for flag in after if flag not in before]
        for flag in (flag for flag in before if flag not in after):
            if flag.startswith("-D"):
                undoing.append("-U" + flag[2:].partition("=")[0])
            else:
                record.gap(
                    f"setup.py removes {flag} from {name}", "check that the sources can have it"
                )
    return undoing, added

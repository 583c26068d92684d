"""Reads built libraries with tools that are not kbuild's."""

import io
import json
import re
import sys
from pathlib import Path

import auditwheel
from elftools.elf.elffile import ELFFile
from harness import run

SYSTEM_LIBRARIES = {"libc.so.6", "libgcc_s.so.1", "libm.so.6", "libpthread.so.0", "libstdc++.so.6"}


def cuda_images(layers, library):
    """The sets of architectures with machine code and with PTX."""
    cuobjdump = layers["cuda-13.0"] / "bin/cuobjdump"
    listings = (run(cuobjdump, flag, library) for flag in ("--list-elf", "--list-ptx"))
    return tuple(set(re.findall(r"\.(sm_\w+)\.(?:cubin|ptx)", x.stdout)) for x in listings)


def hip_images(layers, library):
    """The architectures of the library's first bundle."""
    bundle = library.parents[2] / "bundle"
    with library.open("rb") as stream:
        bundle.write_bytes(ELFFile(stream).get_section_by_name(".hip_fatbin").data())
    bundler = layers["llvm-19"] / "bin/clang-offload-bundler"
    listing = run(bundler, "--list", "--type=o", f"--input={bundle}").stdout
    return set(re.findall(r"--(gfx\S+)", listing))


def dynamic_tags(library, kind):
    with library.open("rb") as stream:
        tags = ELFFile(stream).get_section_by_name(".dynamic").iter_tags(f"DT_{kind.upper()}")
        return {getattr(tag, kind) for tag in tags}


def dynamic_symbols(library):
    with library.open("rb") as stream:
        return list(ELFFile(stream).get_section_by_name(".dynsym").iter_symbols())


def cpu_of(library):
    with library.open("rb") as stream:
        return ELFFile(stream)["e_machine"].removeprefix("EM_").lower()


def versions_past_manylinux(library):
    """The symbol versions that auditwheel's manylinux_2_28 policy does not allow."""
    policies = json.loads(
        Path(auditwheel.__file__).with_name("policy").joinpath("manylinux-policy.json").read_text()
    )
    (policy,) = (entry for entry in policies if entry["name"] == "manylinux_2_28")
    allowed = policy["symbol_versions"][cpu_of(library)]
    with library.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".gnu.version_r")
        needs = section.iter_versions() if section else []
        versions = [version.name.partition("_") for _, auxiliary in needs for version in auxiliary]
    return [f"{f}_{v}" for f, _, v in versions if f in allowed and v not in allowed[f]]


def needed_beyond_the_system(library):
    return dynamic_tags(library, "needed") - SYSTEM_LIBRARIES


def assert_portable(library):
    assert versions_past_manylinux(library) == []
    assert dynamic_tags(library, "rpath") | dynamic_tags(library, "runpath") == set()
    for symbol in dynamic_symbols(library):
        # Only the state in Torch's headers may be GNU-unique.
        is_plain = symbol["st_info"]["bind"] in ("STB_LOCAL", "STB_GLOBAL", "STB_WEAK")
        assert is_plain or re.match(r"_Z(GV)?Z*NK?(2at|3c10|5torch|6caffe2)", symbol.name)
    run(sys.executable, "-m", "abi3audit", "--strict", "--assume-minimum-abi3", "3.9", library)


def machine_code(library):
    """For each GPU image in turn, the bytes of each kernel and of the data that kernels read."""
    with library.open("rb") as stream:
        elf = ELFFile(stream)
        section = elf.get_section_by_name(".nv_fatbin") or elf.get_section_by_name(".hip_fatbin")
        data = section.data()
    assert not data.startswith(b"CCOB"), "a compressed bundle"
    images = [ELFFile(io.BytesIO(data[at.start() :])) for at in re.finditer(b"\x7fELF\x02", data)]
    kinds = (".text", ".nv.constant", ".nv.global.init", ".rodata", ".data")
    code = [
        {part.name: part.data() for part in image.iter_sections() if part.name.startswith(kinds)}
        for image in images
    ]
    assert code and all(any(name.startswith(".text") for name in image) for image in code)
    return code


def function_code(library, function):
    with library.open("rb") as stream:
        elf = ELFFile(stream)
        (symbol,) = elf.get_section_by_name(".dynsym").get_symbol_by_name(function)
        stream.seek(next(elf.address_offsets(symbol["st_value"])))
        return stream.read(symbol["st_size"])


def returned_constant(library, function):
    """Of an optimised function that only returns one. Loading the library would need its SDK."""
    code = function_code(library, function)
    move = re.fullmatch(rb"(?:\xf3\x0f\x1e\xfa)?\xb8(....)\xc3", code, re.DOTALL)
    assert move, code.hex()
    return int.from_bytes(move[1], "little")

"""Installed SDKs, laid out as their installers do from the catalog's real compilers."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from harness import CPU, gpu_source, kernel, run, run_python
from readers import cuda_images, hip_images
from sboms import Sbom, license_of


def install_rocm(layers, root, llvm="lib/llvm", hip=(7, 2)):
    for name in ("include", "share"):
        shutil.copytree(layers["rocm-6.4"] / name, root / name, copy_function=os.symlink)
    (root / "lib").mkdir()
    (root / "lib/libamdhip64.so.7").symlink_to(layers["rocm-6.4"] / "lib/libamdhip64.so")
    (root / llvm).symlink_to(layers["llvm-19"])
    (root / "amdgcn").symlink_to(layers["llvm-19"] / "lib/amdgcn")
    header = root / "include/hip/hip_version.h"
    text = header.read_text()
    header.unlink()
    text = text.replace("HIP_VERSION_MAJOR 6", f"HIP_VERSION_MAJOR {hip[0]}")
    header.write_text(text.replace("HIP_VERSION_MINOR 4", f"HIP_VERSION_MINOR {hip[1]}"))


def install_rocm_torch(layers, root, versions):
    root.mkdir(parents=True)
    for name in ("include", "lib", "utils"):
        (root / name).symlink_to(layers["torch-2.9-rocm"] / name)
    fields = {"__version__": "'2.9.1+rocm'", "cuda: Optional[str]": None, **versions}
    (root / "version.py").write_text("".join(f"{key} = {value}\n" for key, value in fields.items()))


def import_sdk(project, path):
    return project.kbuild("toolchain", "import", path).stdout.strip()


def use(project, torch, compute):
    project.write({"kbuild.toml": f'[[toolchain]]\ntorch = "{torch}"\ncompute = "{compute}"\n'})


def test_every_rocm_layout_imports_to_the_same_content(project, layers, tmp_path):
    layouts = {
        "classic": ("", "llvm"),
        "therock": ("core", "lib/llvm"),
        "versioned": ("core-10.0", "lib/llvm"),
        "venv": ("lib/python3.12/site-packages/_rocm_sdk_core", "lib/llvm"),
    }
    names = set()
    for name, (inner, llvm) in layouts.items():
        install_rocm(layers, tmp_path / name / inner, llvm)
        names.add(import_sdk(project, tmp_path / name))
        shutil.rmtree(tmp_path / name)
    (sdk,) = names
    assert sdk.startswith("rocm-7.2-")

    # The originals are gone, and the catalog lists no architectures for an import.
    project.torch(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx1152"]), {"k.cu": gpu_source()})
    use(project, "2.9", sdk)
    variant = "torch29-cxx11-rocm72-x86_64-linux"
    project.build(variant, "--offline")
    assert hip_images(layers, project.shared_object(variant)) == {"gfx1152"}

    for number, versions in enumerate(
        [
            {"hip: Optional[str]": "'7.14.60850-abc'"},
            {"hip: Optional[str]": "'7.16.1'"},
            {"hip: Optional[str]": "'7.16.1'", "rocm: Optional[str]": "'10.1.0'"},
        ]
    ):
        install_rocm_torch(layers, tmp_path / f"torch{number}", versions)
        use(project, import_sdk(project, tmp_path / f"torch{number}"), sdk)
        name = project.kbuild("list-variants", "--backend", "rocm", "--quick").stdout.strip()
        parsed = run_python(
            """
            import sys
            from kernels._internals.variants import parse_variant
            print(parse_variant(sys.argv[1]).backend.version)
            """,
            name,
        )
        assert parsed.strip() == ["7.14", "7.16", "10.1"][number]


def test_an_import_gets_libxml2_and_names_any_other_library_that_it_lacks(
    project, layers, tmp_path
):
    root = tmp_path / "rocm"
    install_rocm(layers, root)
    (root / "lib/llvm").unlink()
    shutil.copytree(layers["llvm-19"], root / "lib/llvm", copy_function=os.symlink)
    for name in ("lld", "ld.lld"):
        (root / "lib/llvm/bin" / name).unlink()
    linker = Path(shutil.copy(layers["llvm-19"] / "bin/lld", root / "lib/llvm/bin"))
    linker.chmod(0o755)
    linker.with_name("ld.lld").symlink_to("lld")
    # As AMD's does.
    run("patchelf", "--add-needed", "libxml2.so.2", linker)
    project.torch(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {"k.cu": gpu_source()})
    use(project, "2.9", import_sdk(project, root))
    project.build("torch29-cxx11-rocm72-x86_64-linux", "--offline")

    run("patchelf", "--add-needed", "libabsent.so.3", linker)
    assert "ld.lld needs libabsent.so.3" in project.fail("toolchain", "import", root)
    assert len(project.json("toolchain", "list")["imports"]) == 1


def test_a_cuda_toolkit_and_an_installed_torch(project, layers, tmp_path):
    torch_folder = Path(importlib.util.find_spec("torch").origin).parent
    cuda, torch = import_sdk(project, layers["cuda-12.6"]), import_sdk(project, torch_folder)
    assert (cuda[:10], torch[:11]) == ("cuda-12.6-", "torch-2.13-")
    assert {entry["name"] for entry in project.json("toolchain", "list")["imports"]} == {
        cuda,
        torch,
    }

    source = "#include <c10/core/Device.h>\n" + gpu_source()
    project.torch(kernel("k", "cuda", ["k.cu"], cuda_capabilities=["9.0"]), {"k.cu": source})
    use(project, torch, cuda)
    variant = CPU.replace("cpu", "cu126")
    project.build(variant, "--offline")
    assert cuda_images(layers, project.shared_object(variant)) == ({"sm_90"}, set())
    assert license_of(Sbom.of(project, variant).named(cuda, "toolchain")) is None
    assert "cuda-12.6" not in (project.path / "kbuild.lock").read_text()

    # An SDK travels with its name. The lock's own layers would only add to the time.
    use(project, "2.13", cuda)
    project.write({"kbuild.lock": '{"version": 1, "layers": {"unknown": []}}'})
    project.kbuild("toolchain", "export", "--out", tmp_path / "file")
    project.env["KBUILD_HOME"] = tmp_path / "elsewhere"
    project.kbuild("toolchain", "import", tmp_path / "file")
    assert [entry["name"] for entry in project.json("toolchain", "list")["imports"]] == [cuda]


@pytest.mark.parametrize("folder", ["missing", "."])
def test_a_folder_without_an_sdk(project, folder):
    cause = "does not exist" if folder == "missing" else "holds no CUDA toolkit, ROCm or Torch"
    assert cause in project.fail("toolchain", "import", folder)


def test_an_import_that_this_store_lacks(project):
    use(project.torch(kernel("k", "rocm", ["k.cu"]), {"k.cu": ""}), "2.9", "rocm-7.2-0123")
    assert "kbuild.toml:3:11" in (error := project.fail("build"))
    assert "run `kbuild toolchain import` on this machine" in error

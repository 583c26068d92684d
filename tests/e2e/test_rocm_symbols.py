"""A ROCm variant asks only for symbols that its Torch has."""

import pytest
from harness import ROCM, ROCM7, kernel
from readers import dynamic_symbols


def findings_for(project, variant, source, status=0):
    project.torch(kernel("k", "rocm", ["k.hip"], rocm_archs=["gfx942"]), {"k.hip": source})
    return project.build(variant, status=status)["findings"]


def test_a_template_gets_the_name_that_torch_exports(project, layers):
    # As in ATen/core/TensorBase.h, which is slow to compile.
    source = """
        #include <type_traits>
        namespace at {
        struct TensorBase {
          template <typename T, std::enable_if_t<!std::is_const_v<T>, int> = 0>
          const T* const_data_ptr() const;
        };
        }
        const float* first(const at::TensorBase& x) { return x.const_data_ptr<float>(); }
    """
    assert findings_for(project, ROCM, source) == []
    symbols = dynamic_symbols(project.shared_object(ROCM))
    (name,) = [symbol.name for symbol in symbols if "const_data_ptr" in symbol.name]
    assert name in (layers["torch-2.9-rocm"] / "symbols/libtorch_cpu.so.txt").read_text().split()


@pytest.mark.parametrize("variant", [ROCM, ROCM7])
def test_what_no_library_of_torchs_could_define_is_an_error(project, variant):
    source = """
        struct __hip_bfloat16;
        namespace at {
        void invented();
        struct TensorBase { template <typename T> T* data_ptr() const; };
        }
        void* f(at::TensorBase& x) { at::invented(); return x.data_ptr<__hip_bfloat16>(); }
    """
    findings = findings_for(project, variant, source, status=1)
    assert [finding["check"] for finding in findings] == ["undefined-symbol"] * 2


def test_cudas_lists_stand_in_for_rocms(project):
    source = """
        struct ihipStream_t;
        namespace c10::cuda {
        int device_count();
        void getStreamFromExternal(ihipStream_t*, signed char);
        void invented();
        }
        namespace at::cuda { bool is_graph_capture_active(); }
        void f() { c10::cuda::device_count(); c10::cuda::getStreamFromExternal(nullptr, 0); MORE; }
    """
    for more, checks, status in [
        ("", [], 0),
        ("at::cuda::is_graph_capture_active()", ["unverified-symbol"], 0),
        ("c10::cuda::invented()", ["undefined-symbol"], 1),
    ]:
        findings = findings_for(project, ROCM7, source.replace("MORE", more), status)
        assert [finding["check"] for finding in findings] == checks

"""Libraries share Torch's C++ runtime and nothing of each other's."""

from harness import CPU, CUDA, KBUILD, OLD_CUDA, kernel, run_python
from readers import assert_portable, dynamic_symbols, versions_past_manylinux

# Each line needs something that manylinux_2_28's libstdc++ lacks, or state that must be shared.
RUNTIME_USER = r"""
#include <charconv>
#include <exception>
#include <filesystem>
#include <iostream>
#include <locale>
#include <regex>
#include <sstream>
#include <system_error>

struct Comma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
};

inline int& counter() {
  static int count = 0;
  return count;
}

extern "C" int count() { return ++counter(); }

extern "C" void report() {
  std::stringstream text;
  text.imbue(std::locale(std::locale::classic(), new Comma));
  text << 1.5 << ' ' << std::has_facet<std::collate<char>>(std::locale()) << ' ';
  text << std::regex_replace("a1b22", std::regex("[[:digit:]]+", std::regex::collate), "#") << ' ';
  char digits[32];
  text << std::string(digits, std::to_chars(digits, digits + 32, 0.25).ptr) << ' ';
  std::exception_ptr thrown;
  try {
    text << std::filesystem::file_size("/no/such/file");
  } catch (...) {
    thrown = std::current_exception();
  }
  try {
    std::rethrow_exception(thrown);
  } catch (const std::system_error& error) {
    text << (error.code() == std::errc::no_such_file_or_directory) << ' ';
  }
  volatile float half = static_cast<_Float16>(counter() + 0.5F);
  std::cout << text.str() << half << std::endl;
}
"""


def test_the_policy_reader_rejects_an_ordinary_link():
    assert any(version.startswith("GLIBCXX") for version in versions_past_manylinux(KBUILD))


def test_newer_library_features_work_beside_torch(project):
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": RUNTIME_USER}).build(CPU)
    assert_portable(project.shared_object(CPU))
    project.write({"torch-ext/demo/__init__.py": "# another build"}).build(CPU, "--out", "../other")
    (other,) = (project.path.parent / "other" / CPU).glob("*.so")
    output = run_python(
        """
        import ctypes, sys, torch
        first, second = map(ctypes.CDLL, sys.argv[1:])
        first.report()
        print(first.count(), first.count(), second.count())
        """,
        project.shared_object(CPU),
        other,
    )
    assert output.splitlines() == ["1,5 1 a#b# 0.25 1 0.5", "1 2 1"]


def test_cuda_sources_have_no_unique_symbols_with_either_compiler(project):
    source = """
        #include <iostream>
        template <int> int& slot() { static int value; return value; }
        int& first_slot() { std::cout << "used"; return slot<1>(); }
    """
    project.torch(kernel("k", "cuda", ["k.cu"], cuda_capabilities=["9.0"]), {"k.cu": source})
    for variant in (CUDA, OLD_CUDA):
        project.build(variant)
        library = project.shared_object(variant)
        assert any("4slot" in symbol.name for symbol in dynamic_symbols(library))
        assert_portable(library)

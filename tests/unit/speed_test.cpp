#include <thread>

#include "backend/backend.hpp"
#include "backend/cuda/nvcc_output.hpp"
#include "backend/cuda/nvcc_steps.hpp"
#include "compile/speedups.hpp"
#include "helpers.hpp"
#include "support/free_resources.hpp"
#include "support/quantity.hpp"

namespace kbuild {

TEST_CASE("free memory is the least of the machine's and of each enclosing cgroup's") {
  const Folder root({{"proc/meminfo", "MemFree: 1 kB\nMemAvailable:   8 kB\n"},
                     {"proc/self/cgroup", "0::/outer/inner\n"},
                     {"sys/fs/cgroup/outer/inner/memory.max", "max\n"}});
  CHECK(available_memory(root.path()) == 8192);
  write_file(root.path() / "sys/fs/cgroup/outer/memory.max", "5000\n");
  write_file(root.path() / "sys/fs/cgroup/outer/memory.current", "3000\n");
  write_file(root.path() / "sys/fs/cgroup/outer/memory.stat", "anon 7\ninactive_file 500\n");
  CHECK(available_memory(root.path()) == 2500);
  write_file(root.path() / "proc/self/cgroup", "3:cpu:/\n4:memory:/job\n");
  write_file(root.path() / "sys/fs/cgroup/memory/job/memory.limit_in_bytes", "900\n");
  CHECK(available_memory(root.path()) == 900);
}

TEST_CASE("a quota of any enclosing cgroup bounds the cores") {
  const Folder root({{"proc/self/cgroup", "0::/outer/inner\n"},
                     {"sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n"}});
  const std::size_t all = available_cores(root.path() / "absent");
  CHECK(available_cores(root.path()) == all);
  write_file(root.path() / "sys/fs/cgroup/outer/cpu.max", "50000 100000\n");
  CHECK(available_cores(root.path()) == 1);
  write_file(root.path() / "proc/self/cgroup", "3:cpu,cpuacct:/job\n");
  write_file(root.path() / "sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  for (const auto& [quota, cores] :
       {std::pair("-1\n", all), std::pair("100000\n", 1UL), std::pair("100001\n", 2UL)}) {
    write_file(root.path() / "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", quota);
    CHECK(available_cores(root.path()) == std::min(all, cores));
  }
}

TEST_CASE("sizes are decimal unless they say otherwise") {
  CHECK(parse_size("16G", "") == 16'000'000'000);
  CHECK(parse_size("1.5 KiB", "") == 1536);
  for (const char* text : {"", "16", "-1G", "G", "1e9"}) {
    CHECK_THROWS_AS(parse_size(text, ""), UsageError);
  }
}

TEST_CASE("the time left follows history, and else the compiles so far") {
  struct Listener : RecordingReporter {
    double left = -1;
    void estimate(double seconds) override { left = seconds; }
  } listener;
  Forecast forecast(listener, 2);
  Forecast::Progress first;
  forecast.add(first);
  forecast.add({});
  CHECK(listener.left < 0);
  forecast.spend(first, 40);
  forecast.finish(first);
  CHECK(listener.left == 20);
  forecast.add({.expected = 80});
  CHECK(listener.left == (80 + 60) / 2.0);
}

TEST_CASE("a preamble ends with the last include before any code, outside conditionals") {
  for (const auto& [preamble, rest] : std::vector<std::pair<std::string, std::string>>{
           {"/* a\n#include <no> */\n#include <a> // b\n", "\nint x;\n#include <b>\n"},
           {"#define A 1\n#if A\n#include <a>\n#endif\n", "#define B\n"},
           {"#include <a>\r\n", "#if A\n#include <b>\nint x;\n#endif\n"},
           {"#include <a>\n", "// continued \\\n#include <b>\n"},
           {"#include <a>\n", "/* */ int x; /*\n*/\n#include <b>\n"},
           {"", "#pragma GCC optimize(2)\n#include <a>\n"},
           {"#include <a>\n", "#include <b>\rint x;\n"},
           {"", "#include <a>"}}) {
    CHECK(preamble_length(preamble + rest) == preamble.size());
  }
}

TEST_CASE("device code is blanked in host sources, but never inside a raw string") {
  const std::string block = "\n#if 0\n# 2\n{ body; }\n#endif\n";
  CHECK(prepared_host_source("a" + block + "b") == "a\n#if 0\n\n\n#endif\nb");
  const std::string raw = "auto s = R\"x(\"ERROR\"()\"" + block + ")x\";";
  CHECK(prepared_host_source(raw) == raw);
}

TEST_CASE("an nvcc call with an unknown step, or a file outside /tmp, is not understood") {
  const auto read = [](const std::string& from, const std::string& to) {
    const std::string listing =
        "g++ -E -o /tmp/a.ii && cudafe++ --gen_c_file_name /tmp/a.cpp --stub_file_name s "
        "--module_id_file_name /tmp/id && g++ -E -o /tmp/b.ii && x/cicc --stub_file_name /tmp/s "
        "--gen_c_file_name /tmp/c --gen_device_file_name /tmp/g --module_id_file_name /tmp/id "
        "/tmp/b.ii -o /tmp/p && ptxas /tmp/p && fatbinary --create=/tmp/f "
        "--embedded-fatbin=/tmp/f.c "
        "&& g++ -c -x c++ /tmp/a.cpp";
    return read_nvcc_steps(StepList({replace_all(listing, from, to)}));
  };
  CHECK(read("ptxas", "ptxas").passes.at(0).assemblies.at(0).cubin.empty());
  CHECK_THROWS_AS(read("ptxas", "tileiras"), NotUnderstood);
  CHECK_THROWS_AS(read("/tmp/p", "/tmp/../p"), NotUnderstood);
  CHECK_THROWS_AS(read("-x c++", "-g -x c++"), NotUnderstood);
  CHECK_THROWS_AS(read("-x c++", "-Wa,@options -x c++"), NotUnderstood);
  CHECK_THROWS_AS(read("ptxas", "ptxas -optf ../project/src/options"), NotUnderstood);
}

TEST_CASE("a spec's own thread count for nvcc is dropped") {
  CHECK(cuda_rules().adapt_flags({"--threads", "4", "-t8", "--threads=0", "-Xlinker", "-t", "-O2"},
                                 {}) == Strings{"-Xlinker", "-t", "-O2"});
}

}  // namespace kbuild

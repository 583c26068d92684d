#include "support/git_program.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <span>

#include "support/error.hpp"

namespace kbuild {
namespace {

constexpr std::string_view nul("\0", 1);

// Each path may have 4096 bytes, and Linux allows a command 2 MB by default.
constexpr std::size_t paths_per_command = 400;

// Others, such as a hook's GIT_DIR and GIT_INDEX_FILE, may be meant for another repository.
bool locates_configuration(const std::string& name) {
  return name == "HOME" || name == "XDG_CONFIG_HOME" || name == "PATH" ||
         name == "LD_LIBRARY_PATH" || name.starts_with("GIT_CONFIG_") ||
         name.starts_with("GIT_ATTR_");
}

Error unexpected_answer(std::string_view command) {
  return Error(fmt::format("`git {}` did not answer as expected", command));
}

// `git ls-files --stage --debug -z` gives a heading, a NUL and then five lines for each file.
std::map<std::string, std::string> index_records(std::string_view listing) {
  std::map<std::string, std::string> records;
  while (!listing.empty()) {
    const std::size_t tab = listing.find('\t');
    const std::size_t details = listing.find('\0');
    const std::size_t end = listing.find('\n', listing.find("\tflags: ", details));
    if (end == std::string_view::npos || tab > details) {
      throw unexpected_answer("ls-files");
    }
    records[std::string(listing.substr(tab + 1, details - tab - 1))] = listing.substr(0, end);
    listing.remove_prefix(end + 1);
  }
  return records;
}

}  // namespace

GitProgram::GitProgram(fs::path top, const Environment& environment, std::stop_token stop)
    : top_(std::move(top)),
      program_(find_on_path(environment, "git")),
      environment_{{"GIT_ADVICE", "0"},         {"GIT_ALLOW_PROTOCOL", ""},
                   {"GIT_NO_LAZY_FETCH", "1"},  {"GIT_NO_REPLACE_OBJECTS", "1"},
                   {"GIT_OPTIONAL_LOCKS", "0"}, {"GIT_LITERAL_PATHSPECS", "1"}},
      stop_(std::move(stop)) {
  for (const auto& [name, value] : environment) {
    if (locates_configuration(name)) {
      environment_.emplace(name, value);
    }
  }
}

std::optional<std::string> GitProgram::ask(const Strings& arguments) const {
  Strings argv{program_.value(), "--no-pager", "-C", top_, "--git-dir=.git", "--work-tree=."};
  for (const char* setting : {"core.fsmonitor=", "core.hooksPath=/dev/null", "core.safecrlf=false",
                              "advice.sparseIndexExpanded=false"}) {
    append(argv, {"-c", setting});
  }
  append(argv, arguments);
  ProcessResult result = run_process({.argv = argv, .environment = environment_}, stop_);
  if (result.succeeded()) {
    return std::move(result.output);
  }
  if (result.status == 1 && result.output.empty()) {
    return std::nullopt;
  }
  throw Error(fmt::format("git fails in {}: {}", top_.string(), trim(result.output)));
}

std::string GitProgram::output_of(const Strings& arguments) const {
  std::optional<std::string> output = ask(arguments);
  if (!output) {
    throw unexpected_answer(arguments.front());
  }
  return std::move(*output);
}

std::string GitProgram::output_for_paths(const Strings& arguments, const Strings& paths) const {
  std::string output;
  for (std::size_t first = 0; first < paths.size(); first += paths_per_command) {
    const auto batch =
        std::span(paths).subspan(first, std::min(paths_per_command, paths.size() - first));
    Strings command = arguments;
    command.emplace_back("--");
    command.insert(command.end(), batch.begin(), batch.end());
    output += output_of(command);
  }
  return output;
}

std::optional<std::string> GitProgram::head_commit() const {
  const auto id = ask({"rev-parse", "--quiet", "--verify", "HEAD"});
  if (!id && ask({"symbolic-ref", "--quiet", "HEAD"})) {
    return std::nullopt;
  }
  if (!id || !match(trim(*id), "[0-9a-f]{40}|[0-9a-f]{64}")) {
    throw unexpected_answer("rev-parse");
  }
  return std::string(trim(*id));
}

GitEntries GitProgram::list(const std::string& commit, const fs::path& folder) const {
  GitEntries entries;
  for (const std::string& line : split(
           output_of({"ls-tree", "-r", "-z", commit, "--", folder.empty() ? "." : folder}), nul)) {
    const std::size_t tab = line.find('\t');
    const Strings fields = split(line.substr(0, tab), " ");
    if (fields.size() != 3 || fields[0].size() != 6 || !parse_unsigned(fields[0])) {
      throw unexpected_answer("ls-tree");
    }
    entries[line.substr(tab + 1)] = {
        .mode = static_cast<GitMode>(std::stoul(fields[0], nullptr, 8)), .id = fields[2]};
  }
  return entries;
}

std::string GitProgram::read(const GitEntry& entry) const {
  return output_of({"cat-file", "blob", entry.id});
}

std::set<std::string> GitProgram::list_files(const Strings& options, const fs::path& folder) const {
  Strings arguments{"ls-files", "-z"};
  append(arguments, options);
  const Strings paths = split(output_for_paths(arguments, {folder.empty() ? "." : folder}), nul);
  return {paths.begin(), paths.end()};
}

bool GitProgram::tracks_modes() const {
  return ask({"config", "--bool", "core.filemode"}) != "false\n";
}

std::set<std::string> GitProgram::filter_drivers() const {
  constexpr std::string_view section = "filter.";
  std::set<std::string> drivers;
  const auto keys = ask({"config", "-z", "--name-only", "--get-regexp", R"(^filter\..*\.)"});
  for (const std::string& key : split(keys.value_or(""), nul)) {
    // With '=' in its name, -c could not switch a driver off.
    if (!key.starts_with(section) || key.contains('=')) {
      throw Error(fmt::format("git's setting '{}' cannot be switched off", key));
    }
    drivers.insert(key.substr(section.size(), key.rfind('.') - section.size()));
  }
  return drivers;
}

// Applies the conversions that are built into git: line endings, encodings and $Id$.
Strings GitProgram::differing_unfiltered(const GitEntries& files,
                                         const std::set<std::string>& drivers) const {
  Strings arguments;
  for (const std::string& driver : drivers) {
    for (const char* setting : {"clean=", "process=", "required=false"}) {
      append(arguments, {"-c", fmt::format("filter.{}.{}", driver, setting)});
    }
  }
  arguments.emplace_back("hash-object");
  const Strings paths = keys_of(files);
  const Strings ids = split(output_for_paths(arguments, paths), "\n");
  if (ids.size() != paths.size()) {
    throw unexpected_answer("hash-object");
  }
  Strings differing;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (ids[i] != files.at(paths[i]).id) {
      differing.push_back(paths[i]);
    }
  }
  return differing;
}

// Whether git got this entry when it last filtered the file, and the file is untouched since. A
// file as new as the index may have changed again within the same tick of the clock.
bool GitProgram::index_vouches(const std::string& listing, const std::string& path,
                               const GitEntry& entry, const fs::path& index) const {
  struct stat file{};
  if (lstat((top_ / path).c_str(), &file) != 0 ||
      fs::last_write_time(top_ / path) >= fs::last_write_time(index)) {
    return false;
  }
  const auto low_bits = [](auto number) { return static_cast<std::uint32_t>(number); };
  return listing.contains(fmt::format(" {} 0\t", entry.id)) &&
         listing.contains(fmt::format("  ctime: {}:", low_bits(file.st_ctim.tv_sec))) &&
         listing.contains(fmt::format("  mtime: {}:{}\n", low_bits(file.st_mtim.tv_sec),
                                      file.st_mtim.tv_nsec)) &&
         listing.contains(fmt::format("  size: {}\t", low_bits(file.st_size)));
}

GitComparison GitProgram::compare_converted(const GitEntries& files) const {
  const std::set<std::string> drivers = filter_drivers();
  const Strings paths = differing_unfiltered(files, drivers);
  if (paths.empty() || drivers.empty()) {
    return {.differing = {paths.begin(), paths.end()}};
  }
  const Strings fields = split(output_for_paths({"check-attr", "-z", "filter"}, paths), nul,
                               Empty::keep);  // A path, the attribute and its value, in turn.
  if (fields.size() < 3 * paths.size()) {
    throw unexpected_answer("check-attr");
  }
  auto records = index_records(output_for_paths({"ls-files", "--stage", "--debug", "-z"}, paths));
  const fs::path index = top_ / trim(output_of({"rev-parse", "--git-path", "index"}));
  GitComparison comparison;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const std::string& driver = fields[(3 * i) + 2];
    if (drivers.contains(driver) &&
        index_vouches(records[paths[i]], paths[i], files.at(paths[i]), index)) {
      continue;
    }
    // The caller has found that an LFS file is not what its pointer names.
    if (!drivers.contains(driver) || driver == "lfs") {
      comparison.differing.insert(paths[i]);
      continue;
    }
    comparison.doubt = fmt::format(
        "{} was touched after git last read it, and kbuild does not run the filter '{}'; if the "
        "file is unchanged, run `git status` and build again",
        paths[i], driver);
  }
  return comparison;
}

}  // namespace kbuild

#include "support/include_graph.hpp"

#include <algorithm>
#include <array>

#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

constexpr const char* any_file = "*";
constexpr std::array<std::string_view, 3> probes{"__has_include", "__has_include_next",
                                                 "__has_embed"};

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<std::string> header_name(std::string_view operand) {
  const std::size_t end = operand.find(operand.starts_with('<') ? '>' : '"', 1);
  return (operand.starts_with('<') || operand.starts_with('"')) && end != std::string_view::npos
             ? std::optional(std::string(operand.substr(1, end - 1)))
             : std::nullopt;
}

// A macro can make a header's name of a word, as in STRING(a.h).
Strings paths_in(const std::string& operand) {
  if (operand.find_first_of("\"<.") == std::string::npos) {
    return {};
  }
  Strings paths = split(operand, "\"<>");
  std::erase_if(paths, [](const std::string& piece) {
    return piece.find_first_of("(;") != std::string::npos;
  });
  std::ranges::copy_if(split(operand, "\"<>(), "), std::back_inserter(paths),
                       [](const std::string& word) { return word.contains('.'); });
  return paths;
}

bool ends_in_word(std::string_view text) {
  text = trim(text);
  return !text.empty() && first_piece(text.substr(text.size() - 1)).kind != Piece::Kind::mark;
}

// Whether what follows `text` is an argument of a macro.
bool is_in_call(std::string_view text) {
  std::vector<bool> is_call;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '(') {
      is_call.push_back(ends_in_word(text.substr(0, at)));
    } else if (text[at] == ')' && !is_call.empty()) {
      is_call.pop_back();
    }
  }
  return contains(is_call, true);
}

// Libraries wrap __has_include in macros of like names.
void scan_probes(const SourceDirective& directive, IncludeScan& scan) {
  const std::string lower = to_lower(directive.operand);
  const bool is_definition = directive.keyword == "define";
  for (const char* word : {"has_include", "has_embed"}) {
    for (std::size_t at = lower.find(word); at != std::string::npos;
         at = lower.find(word, at + 1)) {
      const std::size_t open = lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz_ ", at);
      const bool is_called = open != std::string::npos && lower[open] == '(';
      const std::string_view argument =
          is_called ? trim(std::string_view(directive.operand).substr(open + 1)) : "";
      const std::string_view before = std::string_view(lower).substr(0, at);
      if (const auto name = header_name(argument)) {
        scan.probed.push_back(*name);
        // Once a macro has a part in it, the words between the brackets can be replaced.
        const bool is_direct = !is_definition && !is_in_call(before) &&
                               directive.operand[at] == 'h' && before.ends_with("__");
        scan.hides_names |= argument.starts_with('<') && !is_direct;
      } else if (is_definition) {
        // `#define __has_include(x) 0` stands in for an old compiler's. Any other use is an alias.
        scan.hides_names |= before.find_first_of(" (") != std::string_view::npos;
      } else {
        scan.hides_names |=
            is_called || (is_in_call(before) && !match(before, ".*defined *\\( *[a-z_]*"));
      }
    }
  }
}

// Languages and their editions differ in what starts a comment or a literal. So a '#' also counts
// where C++ would see none.
std::vector<SourceDirective> possible_directives(std::string_view text) {
  std::vector<SourceDirective> directives = directives_in(text);
  std::set<std::size_t> starts;
  for (const SourceDirective& directive : directives) {
    starts.insert(directive.start);
  }
  for (std::size_t at = text.find('#'); at != std::string_view::npos;) {
    const std::size_t end = text.find('\n', at);
    if (!starts.contains(at)) {
      append(directives, directives_in(text.substr(at, end - at)));
    }
    at = text.find('#', end);
  }
  return directives;
}

// A macro's parameters never reach its expansion.
std::set<std::string> probe_pieces_of(const SourceDirective& directive) {
  std::set<std::string> pieces = probe_pieces_in(directive.operand);
  if (!pieces.empty() && directive.keyword == "define") {
    for (const std::string& head :
         match(directive.operand, "([^ (]+\\([^)]*).*").value_or(Strings{})) {
      std::erase_if(pieces, [names = split(head, "(, ")](const std::string& piece) {
        return contains(names, piece);
      });
    }
  }
  return pieces;
}

// The assembler reads files too, and a trigraph can start a directive.
bool has_other_ways_to_files(std::string_view text) {
  return std::ranges::any_of(
      Strings{"incbin", "INCBIN", ".include", ".INCLUDE", "?\?=", "?\?/"},
      [&](const std::string& word) {
        for (std::size_t at = text.find(word); at != std::string_view::npos;
             at = text.find(word, at + 1)) {
          if (word[0] != '.' || first_piece(text.substr(at + 1)).length < word.size()) {
            return true;
          }
        }
        return false;
      });
}

std::set<std::size_t> closure(std::vector<std::size_t> pending,
                              const std::function<std::vector<std::size_t>(std::size_t)>& next) {
  std::set<std::size_t> reached;
  while (!pending.empty()) {
    const std::size_t file = pending.back();
    pending.pop_back();
    if (reached.insert(file).second) {
      append(pending, next(file));
    }
  }
  return reached;
}

}  // namespace

std::set<std::string> probe_pieces_in(std::string_view text) {
  std::set<std::string> pieces;
  for (const Token& token : cxx_tokens(text)) {
    if (!contains(probes, token.text) &&
        std::ranges::any_of(probes, [&](auto probe) { return probe.contains(token.text); })) {
      pieces.emplace(token.text);
    }
  }
  return pieces;
}

bool can_make_a_probe(std::set<std::string> pieces) {
  pieces.insert({"_", "__has_"});
  return std::ranges::any_of(probes, [&](std::string_view probe) {
    std::set<std::size_t> lengths{0};
    for (std::size_t length = 0; length < probe.size(); ++length) {
      for (const std::string& piece : pieces) {
        if (lengths.contains(length) && probe.substr(length).starts_with(piece)) {
          lengths.insert(length + piece.size());
        }
      }
    }
    return lengths.contains(probe.size());
  });
}

IncludeScan::IncludeScan(std::string_view text) {
  const std::string regular = with_regular_line_ends(text);
  for (const SourceDirective& directive : possible_directives(regular)) {
    const std::string& keyword = directive.keyword;
    if (keyword == "include" || keyword == "include_next" || keyword == "import" ||
        keyword == "embed") {
      included.push_back(header_name(directive.operand).value_or(any_file));
    } else {
      scan_probes(directive, *this);
      if (keyword == "define" || keyword == "if" || keyword == "elif") {
        probe_pieces.merge(probe_pieces_of(directive));
      }
      append(spelled, paths_in(directive.operand));
    }
  }
  for (const Strings* paths : {&included, &probed, &spelled}) {
    for (const std::string& path : *paths) {
      const std::size_t first_name = std::min(path.find_first_not_of("./"), path.size());
      goes_up |= path.contains("../");
      hides_names |= path.find("/../", first_name) != std::string::npos;
    }
  }
  hides_names |= contains(included, any_file) || has_other_ways_to_files(regular);
}

IncludeGraph::IncludeGraph(FileSet files, const IncludeGraph* known)
    : all_(select_all(std::move(files))) {
  for (const auto* file : all_.files) {
    const auto& [path, blob] = *file;
    std::string_view name = name_of(path);
    // GCC takes a precompiled header in place of the one that is asked for.
    name.remove_suffix(name.ends_with(".gch") ? 4 : 0);
    named_[name].push_back(scans_.size());
    named_[any_file].push_back(scans_.size());
    const auto same = known != nullptr ? known->index_of(path) : std::nullopt;
    scans_.push_back(same && known->all_.files[*same]->second.digest() == blob.digest()
                         ? known->scans_[*same]
                         : std::make_shared<const IncludeScan>(blob.read()));
  }
}

std::optional<std::size_t> IncludeGraph::index_of(const std::string& path) const {
  const auto found = std::ranges::lower_bound(all_.files, path, {}, &FileSet::value_type::first);
  return found != all_.files.end() && (*found)->first == path
             ? std::optional(static_cast<std::size_t>(found - all_.files.begin()))
             : std::nullopt;
}

const std::vector<std::size_t>& IncludeGraph::named_like(std::string_view path) const {
  static const std::vector<std::size_t> none;
  const auto found = named_.find(name_of(path));
  return found == named_.end() ? none : found->second;
}

std::set<std::string> IncludeGraph::files_seeing(std::string_view text) const {
  return files_seeing([&](const std::string& content) { return content.contains(text); });
}

std::set<std::string> IncludeGraph::files_seeing(
    const std::function<bool(const std::string&)>& test) const {
  std::map<std::string_view, std::vector<std::size_t>> includers_of;
  std::vector<std::size_t> passing;
  for (std::size_t file = 0; file < scans_.size(); ++file) {
    if (test(all_.files[file]->second.read())) {
      passing.push_back(file);
    }
  }
  if (passing.empty()) {
    return {};
  }
  for (std::size_t file = 0; file < scans_.size(); ++file) {
    for (const std::string& path : scan(file).included) {
      includers_of[name_of(path)].push_back(file);
    }
  }
  append(passing, includers_of[any_file]);
  std::set<std::string> paths;
  for (const std::size_t file : closure(
           passing, [&](std::size_t i) { return includers_of[name_of(all_.files[i]->first)]; })) {
    paths.insert(all_.files[file]->first);
  }
  return paths;
}

std::set<std::size_t> IncludeGraph::reach(const Strings& sources, const Strings& flags) const {
  const auto files_for = [this](const Strings& paths) {
    std::vector<std::size_t> files;
    for (const std::string& path : paths) {
      append(files, named_like(path));
    }
    return files;
  };
  std::vector<std::size_t> first = files_for(split(join(flags, " "), " /=,\""));
  for (const std::string& source : sources) {
    first.push_back(index_of(source).value());
  }
  return closure(first, [&](std::size_t file) { return files_for(scan(file).included); });
}

FileSet IncludeGraph::files_seen_from(const Strings& sources, const Strings& flags) const {
  FileSet seen;
  for (const std::size_t file : reach(sources, flags)) {
    seen.insert(*all_.files[file]);
  }
  return seen;
}

std::set<std::string> IncludeGraph::possible_includes(const Strings& sources,
                                                      const Strings& flags) const {
  Strings paths = split(join(flags, " "), " =,\"<>");
  Strings spelled;
  for (const std::size_t file : reach(sources, flags)) {
    append(paths, scan(file).included);
    append(paths, scan(file).probed);
    append(spelled, scan(file).spelled);
  }
  if (contains(paths, any_file)) {
    append(paths, spelled);
  }
  return {paths.begin(), paths.end()};
}

}  // namespace kbuild

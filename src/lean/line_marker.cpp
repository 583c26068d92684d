#include "lean/line_marker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "lean/selection.hpp"
#include "support/cxx_tokens.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

// To the end of the line that `text` starts, where a raw string may hold line breaks.
std::size_t line_length(std::string_view text) {
  const std::size_t end = std::min(text.find('\n'), text.size());
  if (text.starts_with('#') || !text.substr(0, end).contains("R\"")) {
    return end;
  }
  std::size_t at = 0;
  while (at < text.size() && text[at] != '\n') {
    const Piece piece = first_piece(text.substr(at));
    at += piece.kind == Piece::Kind::blank ? 1 : piece.length;
  }
  return at;
}

}  // namespace

std::optional<LineMarker> LineMarker::parse(std::string_view line) {
  if (!line.starts_with("# ")) {
    return std::nullopt;
  }
  const std::size_t open = line.find('"');
  const std::size_t close = line.rfind('"');
  const auto number = parse_unsigned(trim(line.substr(1, open - 1)));
  if (!number || close == open) {
    return std::nullopt;
  }
  const std::string_view flags = line.substr(close);
  return LineMarker{.line = *number,
                    .file = line.substr(open + 1, close - open - 1),
                    .enters = flags.contains('1'),
                    .returns = flags.contains('2'),
                    .is_system = flags.contains('3')};
}

std::string LineMarker::text() const {
  return fmt::format("# {} \"{}\"{}\n", line, file, is_system ? " 3" : "");
}

std::string compacted(std::string_view preprocessed) {
  constexpr std::size_t most_empty_lines = 40;
  std::string result;
  LineMarker place;
  LineMarker written{.line = 0};
  while (!preprocessed.empty()) {
    const std::string_view whole = preprocessed.substr(0, line_length(preprocessed));
    preprocessed.remove_prefix(std::min(whole.size() + 1, preprocessed.size()));
    if (const auto marker = LineMarker::parse(whole)) {
      place = *marker;
      continue;
    }
    const std::string_view line = whole.substr(0, whole.find_last_not_of(' ') + 1);
    const bool stays = !line.empty() && !line.starts_with("#define ") &&
                       !line.starts_with("#undef ") && !line.starts_with("#include");
    const std::size_t next =
        place.line + 1 + static_cast<std::size_t>(std::ranges::count(line, '\n'));
    if (stays) {
      const bool is_near = place.file == written.file && place.is_system == written.is_system &&
                           place.line - written.line < most_empty_lines;
      result += is_near ? std::string(place.line - written.line, '\n') : place.text();
      result.append(line) += '\n';
      written = place;
      written.line = next;
    }
    place.line = next;
  }
  return result;
}

std::string with_headers_entered(std::string_view compact, std::string_view source) {
  std::string result = LineMarker{.file = source}.text();
  bool in_header = false;
  while (!compact.empty()) {
    const std::string_view line = compact.substr(0, line_length(compact));
    compact.remove_prefix(std::min(line.size() + 1, compact.size()));
    const auto marker = LineMarker::parse(line);
    if (marker && in_header == (marker->file == source)) {
      in_header = !in_header;
      result += fmt::format("# {} \"{}\" {}{}\n", marker->line, marker->file, in_header ? 1 : 2,
                            marker->is_system ? " 3" : "");
    } else {
      result.append(line) += '\n';
    }
  }
  return result;
}

std::string without_toolchain_places(std::string_view compact) {
  std::string result;
  bool in_toolchain = false;
  while (!compact.empty()) {
    const std::string_view line = compact.substr(0, line_length(compact));
    compact.remove_prefix(std::min(line.size() + 1, compact.size()));
    const auto marker = LineMarker::parse(line);
    if (marker && marker->file.starts_with("/opt/kbuild/")) {
      result += std::exchange(in_toolchain, true) ? "" : "# 1 \"/opt/kbuild/headers\" 3\n";
    } else if (marker || !in_toolchain) {
      in_toolchain = false;
      result.append(line) += '\n';
    } else if (!line.empty() &&
               !(line.starts_with('#') &&
                 only_affects_messages(Preprocessed::Directive{.line = line}.pragma()))) {
      result.append(trim(line)) += '\n';
    }
  }
  return result;
}

}  // namespace kbuild

#include "display.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "store/write_failure.hpp"
#include "support/log_pace.hpp"
#include "support/quantity.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_task_lines = 8;
constexpr std::chrono::milliseconds longest_silence_on_terminal{1500};

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

winsize terminal_size() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) {
    size = {.ws_row = 24, .ws_col = 80};
  }
  return size;
}

// A wrapped line would throw off the count of lines to erase.
std::string fit(std::string line, std::size_t columns) {
  if (line.size() >= columns) {
    std::size_t end = columns - 1;
    while (end > 0 && is_utf8_continuation(line[end])) {
      --end;
    }
    line.resize(end);
  }
  return line + '\n';
}

}  // namespace

Display::Display(bool live, const Redactor& redact)
    : live_(live), redact_(redact), ticker_([this](const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        while (!tick_.wait_for(lock, stop, 100ms, [&] { return stop.stop_requested(); })) {
          write(sign_of_life());
        }
      }) {}

Display::~Display() = default;

std::string Display::time_left() const {
  const double seconds = -seconds_since(expected_end_);
  return seconds < 1 ? "" : fmt::format(", about {} left", format_duration(seconds));
}

void Display::estimate(double seconds_left) {
  const std::scoped_lock lock(mutex_);
  expected_end_ = Clock::now() + std::chrono::seconds(static_cast<long>(seconds_left));
}

std::string Display::status_block() const {
  if (!live_ || running_.empty()) {
    return {};
  }
  const winsize size = terminal_size();
  constexpr std::size_t bar_width = 30;
  const std::size_t filled =
      bar_width * finished_ / std::max({expected_, finished_, std::size_t{1}});
  std::string block =
      fit(fmt::format("[{:<{}}] {}/{} done, {} running{}", std::string(filled, '='), bar_width,
                      finished_, expected_, running_.size(), time_left()),
          size.ws_col);
  std::size_t room = std::min<std::size_t>(max_task_lines, size.ws_row / 2U);
  for (auto task = running_.begin(); task != running_.end() && room > 0; ++task, --room) {
    const Task& shown = task->second;
    block +=
        fit(fmt::format("{:5.0f}s {}{}", seconds_since(shown.started), shown.label, shown.transfer),
            size.ws_col);
  }
  return block;
}

std::string Display::sign_of_life() const {
  const auto longest_silence = live_ ? longest_silence_on_terminal : log_interval;
  if (Clock::now() - last_sign_ < longest_silence || (running_.empty() ? phase_.empty() : live_)) {
    return {};
  }
  if (running_.empty()) {
    return fmt::format("still {}\n", phase_);
  }
  const Task& oldest = running_.begin()->second;
  return fmt::format("still running after {:.0f} s: {}{}{}\n", seconds_since(oldest.started),
                     oldest.label, oldest.transfer,
                     running_.size() > 1 ? fmt::format(", and {} more", running_.size() - 1) : "");
}

std::string Display::phase(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(phase_, text);
}

void Display::write(const std::string& text) {
  const std::string erase = lines_drawn_ > 0 ? fmt::format("\x1b[{}F\x1b[J", lines_drawn_) : "";
  const std::string block = status_block();
  lines_drawn_ = static_cast<std::size_t>(std::ranges::count(block, '\n'));
  const std::string output = erase + redact_(text) + block;
  last_sign_ = output.empty() ? last_sign_ : Clock::now();
  static_cast<void>(std::fwrite(output.data(), 1, output.size(), stderr));
}

void Display::notice(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  write(text + '\n');
}

void Display::warning(const std::string& text) { notice("warning: " + text); }

Error Display::with_advice(const Error& error) const {
  return paths_ ? with_storage_advice(error, *paths_, is_on_node_) : error;
}

void Display::error(const Error& error) {
  const std::scoped_lock lock(mutex_);
  write(describe(with_advice(error)));
}

void Display::expect(std::size_t tasks) {
  const std::scoped_lock lock(mutex_);
  // A new phase counts from zero.
  if (running_.empty() && next_task_ > 0 && finished_ > 0) {
    expected_ = finished_ = 0;
  }
  expected_ += tasks;
}

Reporter::TaskId Display::start(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  running_.emplace(next_task_, Task{.label = redact_(label), .started = Clock::now()});
  return next_task_++;
}

void Display::transferred(TaskId task, std::uint64_t bytes, std::uint64_t total) {
  const std::scoped_lock lock(mutex_);
  Task& shown = running_.at(task);
  shown.transfer = ": " + format_bytes(bytes) + (total > 0 ? " of " + format_bytes(total) : "");
}

void Display::finish(TaskId task, Outcome outcome, const std::string& output) {
  const std::scoped_lock lock(mutex_);
  const Task shown = std::move(running_.extract(task).mapped());
  ++finished_;
  std::string text;
  if (!output.empty() || (outcome == Outcome::done && !live_)) {
    const std::string remark =
        outcome == Outcome::cached
            ? "cached"
            : fmt::format("{:.1f} s{}", seconds_since(shown.started), time_left());
    text = fmt::format("[{}/{}] {} ({})\n{}", finished_, expected_, shown.label, remark, output);
    if (!text.ends_with('\n')) {
      text += '\n';
    }
  }
  if (!text.empty() || running_.empty()) {
    write(text);
  }
}

}  // namespace kbuild

#include "reports/progress_display.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

#include "core/progress.hpp"

namespace mambacheck {

ProgressDisplay::ProgressDisplay()
    : thread_([this](const std::stop_token& stop) { watch(stop); }) {}

ProgressDisplay::~ProgressDisplay() {
  thread_.request_stop();
  thread_.join();
  erase_line();
}

void ProgressDisplay::erase_line() {
  if (line_shown_) std::fputs("\r\033[K", stderr);
  line_shown_ = false;
}

void ProgressDisplay::print(std::string_view text, std::FILE* stream) {
  const std::scoped_lock lock(mutex_);
  erase_line();
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void ProgressDisplay::watch(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  for (auto wait = 2000ms;; wait = terminal ? 250ms : 10000ms) {
    sleep_.wait_for(lock, stop, wait, [] { return false; });
    if (stop.stop_requested()) return;
    const std::string summary = Progress::summary();
    if (summary.empty()) continue;
    erase_line();
    const auto seconds = (std::chrono::steady_clock::now() - start) / 1s;
    std::fputs(fmt::format("[{} s] {}{}", seconds, summary, terminal ? "" : "\n").c_str(), stderr);
    line_shown_ = terminal;
  }
}

}  // namespace mambacheck

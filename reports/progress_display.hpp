#pragma once

#include <condition_variable>
#include <mutex>
#include <string_view>
#include <thread>

namespace mambacheck {

// Shows on standard error how far the work is, once it has taken two seconds: on a terminal as one
// changing line, and in a log as a line every ten seconds.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ~ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  // Writes to a stream without mixing with the changing line.
  void print(std::string_view text, std::FILE* stream = stdout);

 private:
  void watch(const std::stop_token& stop);
  void erase_line();

  std::mutex mutex_;
  std::condition_variable_any sleep_;
  bool line_shown_ = false;
  std::jthread thread_;
};

}  // namespace mambacheck

// The process: its messages, and the exit status of an error that no command handles.
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "core/text.hpp"

namespace mambacheck {

std::string unused_note(const CaseFile& file, std::string_view and_not) {
  constexpr std::size_t kMostNames = 12;
  // A misspelt name has no dots, or few, unlike those of a checkpoint's other layers.
  std::vector<std::string> names = file.unused;
  std::ranges::stable_sort(names, {},
                           [](const std::string& name) { return std::ranges::count(name, '.'); });
  if (names.size() > kMostNames) {
    names[kMostNames - 1] = fmt::format("and {} more", names.size() - kMostNames + 1);
    names.resize(kMostNames);
  }
  return fmt::format("not used, and not {}: {}", and_not, join(names));
}

void print_unused(const CaseFile& file, ProgressDisplay& display) {
  if (!file.unused.empty()) display.print(printable(unused_note(file, "copied")) + "\n");
}

void print_error(std::string_view message, ProgressDisplay& display) {
  for (const std::string_view line : split(message, '\n'))  // a traceback has several
    display.print(fmt::format("mambacheck: {}\n", printable(line)), stderr);
}

}  // namespace mambacheck

int main(int argc, char** argv) {
  using namespace mambacheck;
  // Budgets free and take large vectors all the time, and each return to the system costs page
  // faults.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ProgressDisplay display;
  Exit status = Exit::bad_input;
  try {
    status = run_command_line(argc, argv, display);
  } catch (const BackendFailure& failure) {
    print_error(failure.what(), display);
    status = Exit::failed;
  } catch (const std::bad_alloc&) {
    print_error("out of memory; use fewer rows, heads or tokens", display);
  } catch (const std::exception& error) {
    print_error(error.what(), display);
  }
  if (std::ferror(stdout) != 0) {
    print_error("cannot write to standard output", display);
    if (status == Exit::passed) status = Exit::bad_input;
  }
  return static_cast<int>(status);
}

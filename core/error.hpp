#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace mambacheck {

// A fault in what the user gave us: a file, a flag or a case id. It ends in exit status 2.
class InputError : public std::runtime_error {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Runs body, and puts `source` in front of any InputError that it throws.
template <class Body>
auto blaming(const std::string& source, Body&& body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw InputError("{}: {}", source, error.what());
  }
}

}  // namespace mambacheck

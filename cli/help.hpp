// How --help looks.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "core/text.hpp"

namespace mambacheck {

// Leaves out ranges and exclusions, which their errors explain, and wraps long lines.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_type_size() == 0 || option->get_positional()) return "";
    const std::string type = option->get_type_name();  // such as "TEXT:{npy,raw}"
    const std::size_t choices = type.find('{');
    return fmt::format(" {}", choices != std::string::npos ? type.substr(choices)
                                                           : type.substr(0, type.find(':')));
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr std::size_t kWidth = 70;
    std::string whole = option->get_description(), text;
    if (option->get_required() && !option->get_positional()) whole += ". Required";
    std::size_t line = 0;
    for (const std::string_view word : split(whole, ' ')) {
      if (text.size() - line + word.size() >= kWidth) line = text.size() + 1;
      if (!text.empty()) text += line > text.size() ? '\n' : ' ';
      text += word;
    }
    return text;
  }
};

}  // namespace mambacheck

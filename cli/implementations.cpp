#include "cli/implementations.hpp"

#include <fmt/core.h>

#include "backends/plugin.hpp"
#include "core/text.hpp"
#include "fuzz/emulated_backend.hpp"

namespace mambacheck {

Implementations::Implementations(const Options& options) {
  std::vector<std::string> wanted(kBuiltIn.begin(), kBuiltIn.end());
  if (!options.implementation.empty()) wanted = {options.implementation};
  const auto add = [&](const std::string& name, std::unique_ptr<Backend> backend) {
    backends.push_back(owned_.emplace_back(std::move(backend)).get());
    names.push_back(name);
  };
  for (const std::string& name : wanted) {
    const auto parts = split(name, ':');
    if (parts[0] == "emulated" && parts.size() <= 2) {
      for (const Algorithm& algorithm : algorithms()) {
        if (parts.size() == 1 || &algorithm == &parse_algorithm(parts[1]))
          add(fmt::format("emulated:{}", algorithm.name),
              std::make_unique<EmulatedBackend>(algorithm));
      }
      continue;
    }
    try {
      add(name, load_backend(name));
    } catch (const Declined& declined) {
      unavailable += printable(fmt::format("{}: skipped: {}", name, declined.what())) + "\n\n";
      skips.add(Verdict::skipped);
    }
  }
}

}  // namespace mambacheck

// What a command's IMPL stands for: that implementation, or else the built-in kernels.
#pragma once

#include "backends/backend.hpp"
#include "cli/commands.hpp"

namespace mambacheck {

class Implementations {
 public:
  explicit Implementations(const Options& options);

  // Of those that this machine can run.
  std::vector<Backend*> backends;
  std::vector<std::string> names;
  // A paragraph and a skip for each of the others.
  std::string unavailable;
  Tally skips;

 private:
  std::vector<std::unique_ptr<Backend>> owned_;
};

}  // namespace mambacheck

// What a command's IMPL stands for: that implementation, or else the built-in kernels.
#pragma once

#include "cli/reporter.hpp"

namespace mambacheck {

class Implementations {
 public:
  // Those that cannot be loaded go to the report.
  Implementations(const Options& options, Reporter& reporter);

  // Of those that this machine can run.
  std::vector<Backend*> backends;
  std::vector<std::string> names;
  // The flags' selection. What they leave open is what the implementation says that it is for.
  Selection selection;
  // A paragraph for each of the others.
  std::string unavailable;

 private:
  std::vector<std::unique_ptr<Backend>> owned_;
};

}  // namespace mambacheck

#pragma once

#include <atomic>
#include <string>

#include "core/tensor.hpp"

namespace mambacheck {

// A stage of long work, for as long as this object lives. Stages nest.
class Progress {
 public:
  Progress(std::string label, Index total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // From any thread.
  void advance(Index amount = 1) { done_.fetch_add(amount, std::memory_order_relaxed); }
  // Such as "files 13%, budget 40%". Empty if nothing is under way.
  static std::string summary();

 private:
  std::string label_;
  Index total_;
  std::atomic<Index> done_ = 0;
};

}  // namespace mambacheck

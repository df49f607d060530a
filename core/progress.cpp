#include "core/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/text.hpp"

namespace mambacheck {
namespace {

std::mutex stages_mutex;
std::vector<const Progress*> stages;

}  // namespace

Progress::Progress(std::string label, Index total) : label_(std::move(label)), total_(total) {
  const std::scoped_lock lock(stages_mutex);
  stages.push_back(this);
}

Progress::~Progress() {
  const std::scoped_lock lock(stages_mutex);
  std::erase(stages, this);
}

std::string Progress::summary() {
  const std::scoped_lock lock(stages_mutex);
  std::vector<std::string> parts;
  parts.reserve(stages.size());
  for (const Progress* stage : stages) {
    const Index percent = 100 * stage->done_ / std::max<Index>(stage->total_, 1);
    parts.push_back(fmt::format("{} {}%", stage->label_, percent));
  }
  return join(parts);
}

}  // namespace mambacheck

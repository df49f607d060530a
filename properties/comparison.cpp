#include "properties/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace mambacheck {
namespace {

// Elements this far below the tensor's mean size only have to stay small, which is a test that no
// budget swamps.
constexpr double kNegligible = 0x1p-10;
// With this share of its elements swamped, a kernel could be badly wrong and pass.
constexpr double kSwampedShare = 0.4;
// So it could in a smaller part that is all but blind, such as one head of 64.
constexpr double kBlindShare = 1.0 / 64;
constexpr Index kTokensInStretch = 32, kLeastElementsInStretch = 16;
// A gradient with fewer elements, each a sum over all tokens, may be small by chance.
constexpr Index kFewElements = 4;

struct Count {
  Index live = 0, swamped = 0, first = 0;
};

struct Sizing {
  double signal, limit;
};

Index length_of(const TensorSpec& spec, std::string_view label) {
  const auto axis = spec.axis(label);
  return axis ? spec.axes[*axis].size : 1;
}

// Counts for each stretch of tokens of each head of each row.
std::vector<Count> count_swamped(const TensorSpec& spec, const std::vector<Sizing>& elements,
                                 double negligible) {
  const Index heads = length_of(spec, "H"),
              stretches = (length_of(spec, "T") + kTokensInStretch - 1) / kTokensInStretch;
  const Index width = spec.axes.back().label == "T" ? 1 : spec.axes.back().size;
  std::vector<Count> counts(spec.axes[0].size * stretches * heads);
  for (Index row = 0; row < std::ssize(elements); row += width) {
    const Index stretch = spec.coordinate(row, spec.axes[0].label) * stretches +
                          spec.coordinate(row, "T") / kTokensInStretch;
    Count& count = counts[stretch * heads + spec.coordinate(row, "H")];
    for (Index i = row; i < row + width; ++i) {
      const auto [signal, limit] = elements[i];
      if (std::max(limit, signal) < negligible) continue;
      if (count.live++ == 0) count.first = i;
      if (!(limit < signal)) ++count.swamped;
    }
  }
  return counts;
}

void assess_limits(const TensorSpec& spec, const std::vector<Sizing>& elements, Finding& finding) {
  double mean_signal = 0;
  for (const Sizing& element : elements) {
    if (std::isfinite(element.signal)) mean_signal += element.signal / std::ssize(elements);
  }
  if (mean_signal == 0) {
    finding.doubt = "its true values are all zero, or underflow, so these inputs show nothing";
    return;
  }

  Count all, blind;
  for (const Count& count : count_swamped(spec, elements, kNegligible * mean_signal)) {
    all.live += count.live, all.swamped += count.swamped;
    if (count.live < kLeastElementsInStretch || count.swamped <= kNearlyAll * count.live) continue;
    if (blind.live == 0) blind.first = count.first;
    blind.live += count.live;
  }
  finding.swamped = static_cast<double>(all.swamped) / all.live;
  if (finding.swamped > kSwampedShare) {
    finding.doubt = fmt::format("rounding alone could change {:.0f}% of it by its whole size",
                                100 * finding.swamped);
  } else if (blind.live >= kBlindShare * all.live) {
    finding.doubt =
        fmt::format("rounding alone could change whole stretches of it by their size, from {} on",
                    spec.place(blind.first));
  }
}

double ratio_of(const Sample& sample) {
  if (!std::isfinite(sample.error)) return std::numeric_limits<double>::infinity();
  return sample.error == 0 ? 0 : std::abs(sample.error) / sample.limit;
}

std::string describe(const Sample& s) {
  const double shared_digits = std::log10(std::abs(s.expected / s.error));
  const int digits = shared_digits > 1 ? static_cast<int>(std::min(shared_digits, 13.0)) + 4 : 4;
  std::string text =
      fmt::format("got {:.{}g}, expected {:.{}g}", s.got, digits, s.expected, digits);
  if (std::isfinite(s.got))
    text += fmt::format(", off by {:.3g}, allowed {:.3g}", std::abs(s.error), s.limit);
  return text;
}

}  // namespace

Finding compare(const TensorSpec& spec, const std::string& check, Index count,
                const std::function<Sample(Index)>& sample) {
  std::vector<Sizing> elements(count);
  Index worst = 0, first_failing = 0, failing = 0;
  double worst_ratio = 0;
  for (Index i = 0; i < count; ++i) {
    const Sample s = sample(i);
    const double ratio = ratio_of(s);
    if (ratio > worst_ratio) worst_ratio = ratio, worst = i;
    if (ratio > 1 && failing++ == 0) first_failing = i;
    elements[i] = {s.signal, s.limit};
  }

  std::string detail = describe(sample(worst));
  if (failing > 0) {
    detail += fmt::format("; {} of {} elements are over, the first is {}", failing, count,
                          spec.place(first_failing));
  }
  Finding finding{spec.name, {{check, worst_ratio, spec.place(worst), detail}}};
  assess_limits(spec, elements, finding);
  finding.may_be_swamped = spec.quantity == Quantity::gradient && count < kFewElements;
  if (failing > 0) finding.map = map_errors(spec, count, sample);
  return finding;
}

std::optional<ErrorMap> map_errors(const TensorSpec& spec, Index count,
                                   const std::function<Sample(Index)>& sample) {
  if (!spec.axis("T") || count == 0) return {};
  const auto parts = [](Index size, Index part) { return (size + part - 1) / part; };
  const Index heads = length_of(spec, "H"), tokens = length_of(spec, "T");
  ErrorMap map{heads, tokens, parts(heads, ErrorMap::kMostRows),
               parts(tokens, ErrorMap::kMostColumns)};
  map.tensor = spec.name;
  map.ratios.assign(parts(heads, map.heads_per_row),
                    std::vector<double>(parts(tokens, map.tokens_per_column)));
  const Axis& last = spec.axes.back();
  const Index width = last.label == "T" || last.label == "H" ? 1 : last.size;
  for (Index row = 0; row < count; row += width) {
    double& worst = map.ratios[spec.coordinate(row, "H") / map.heads_per_row]
                              [spec.coordinate(row, "T") / map.tokens_per_column];
    for (Index i = row; i < std::min(row + width, count); ++i)
      worst = std::max(worst, ratio_of(sample(i)));
  }
  return map;
}

}  // namespace mambacheck

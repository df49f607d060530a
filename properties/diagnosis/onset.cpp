#include "properties/diagnosis/onset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.hpp"

namespace mambacheck::diagnosis {
namespace {

using reference::Limits;

// Such as "0-3, 7".
std::string ranges_of(const std::set<Index>& numbers) {
  constexpr std::size_t kMostRanges = 6;
  std::vector<std::string> parts;
  for (auto at = numbers.begin(); at != numbers.end();) {
    if (parts.size() == kMostRanges) return join(parts) + ", ...";
    const Index first = *at;
    Index last = first;
    while (++at != numbers.end() && *at == last + 1) ++last;
    parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(parts);
}

// The elements that are over their limits, by where they are.
struct Census {
  Index count = 0, not_finite = 0, zeros = 0;
  Index first = 0;                         // an element of the earliest token
  std::map<Index, std::set<Index>> heads;  // by token, counted within its sequence
  std::set<Index> sequences;
  std::vector<std::set<Index>> along;  // each axis

  Census(const Mismatch& mismatch, const Case& problem) : along(mismatch.got.shape().size()) {
    const TensorSpec& spec = mismatch.expected.spec;
    const Limits limits(mismatch.expected, mismatch.contract, mismatch.got.type());
    const std::vector<Sequence> all = problem.sequences();
    const std::vector<double> values = mismatch.got.values();
    for (Index i = 0; i < std::ssize(values); ++i) {
      if (std::abs(limits.error(i, values[i])) <= limits.allowed(i)) continue;
      not_finite += std::isfinite(values[i]) ? 0 : 1, zeros += values[i] == 0 ? 1 : 0;
      if (count++ == 0) first = i;
      for (Index axis = std::ssize(along), rest = i; axis-- > 0; rest /= spec.axes[axis].size)
        along[axis].insert(rest % spec.axes[axis].size);
      if (!spec.axis("T")) continue;
      const Index t = spec.coordinate(i, "T");
      const Index sequence =
          problem.sizes.members == 0
              ? spec.coordinate(i, "b")
              : std::ranges::upper_bound(all, t, {}, &Sequence::end) - all.begin();
      const Index token = t - all[sequence].begin;
      if (!heads.empty() && token < heads.begin()->first) first = i;
      heads[token].insert(spec.coordinate(i, "H"));
      sequences.insert(sequence);
    }
  }
};

std::string meaning_of(Index token, const Census& census, const Case& problem) {
  const std::vector<Sequence> all = problem.sequences();
  if (token == 0) {
    if (problem.sizes.resumed)
      return "the first after the resume, so the input state may be at fault";
    if (problem.sizes.members > 0 && all[*census.sequences.begin()].begin > 0)
      return "the start of a packed sequence after the first, so state may leak between them";
    return "the very first, so it needs no decay, rotation or carried state";
  }
  if (token == 1)
    return "the first with a past: look at the decay, the rotation and the second tap";
  if (std::ranges::all_of(census.sequences, [&](Index i) { return all[i].length() == token + 1; }))
    return "the last of its sequence";
  for (Index chunk = 1024; chunk >= 8; chunk /= 2) {
    if (token % chunk == 0)
      return fmt::format(
          "the first after a chunk edge, if chunks have {} tokens or a divisor of that", chunk);
    if (chunk >= 16 && token % chunk == chunk - 1)
      return fmt::format(
          "the last before a chunk edge, if chunks have {} tokens or a divisor of that", chunk);
  }
  return "which is at no usual chunk edge; was the state handed over there?";
}

}  // namespace

std::optional<Index> Mismatch::first_token(const Case& problem) const {
  const Census census(*this, problem);
  return census.heads.empty() ? std::nullopt : std::optional(census.heads.begin()->first);
}

double Mismatch::typical_error() const {
  const Limits limits(expected, contract, got.type());
  std::vector<double> sizes = got.values();
  for (Index i = 0; i < std::ssize(sizes); ++i) {
    const double size = std::abs(limits.error(i, sizes[i])) / limits.sigma(i);
    sizes[i] = std::isnan(size) ? HUGE_VAL : size;
  }
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

std::optional<double> Mismatch::gain() const {
  const Limits limits(expected, contract, got.type());
  const std::vector<double> values = got.values();
  double product = 0, square = 0;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const double sigma = limits.sigma(i), size = expected.truth[i].hi / sigma;
    product += size * (values[i] / sigma), square += size * size;
  }
  const double factor = product / square;
  double left = 0;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const double error = values[i] - factor * expected.truth[i].hi;
    if (!(std::abs(error) <= std::max(std::abs(factor), 1.0) * limits.allowed(i))) return {};
    left += error / limits.sigma(i) * error / limits.sigma(i);
  }
  // It must account for a good part of the error, and not merely be compatible with it.
  if (!(square * (factor - 1) * (factor - 1) > left / 4)) return {};
  return factor;
}

Onset Mismatch::onset(const Case& problem) const {
  const TensorSpec& spec = expected.spec;
  Onset onset{spec.name};
  std::vector<std::string>& clues = onset.clues;
  if (const auto factor = gain()) {
    clues.push_back(fmt::format("all of {} is {:.6g} times what it should be", spec.name, *factor));
    return onset;
  }
  const Census census(*this, problem);
  if (census.count == 0) {
    clues.push_back(fmt::format(
        "no element of {} is over its limit, but together they err more than rounding explains",
        spec.name));
    return onset;
  }

  clues.push_back(fmt::format("the error starts at {}", spec.place(census.first)));
  if (!census.heads.empty()) {
    const auto& [token, heads] = *census.heads.begin();
    onset.token = token;
    clues.back() += fmt::format(": token {}, {}", token, meaning_of(token, census, problem));
    if (spec.axis("H")) onset.heads.assign(heads.begin(), heads.end());
  } else if (spec.axis("H")) {
    const std::set<Index>& heads = census.along[*spec.axis("H")];
    onset.heads.assign(heads.begin(), heads.end());
  }
  std::vector<std::string> parts;
  for (std::size_t axis = 0; axis < spec.axes.size(); ++axis) {
    const auto& [label, size] = spec.axes[axis];
    const std::set<Index>& used = census.along[axis];
    if (std::ssize(used) < size)
      parts.push_back(fmt::format("{} = {} (of {})", label, ranges_of(used), size));
  }
  if (!parts.empty()) clues.push_back("it is only where " + join(parts, " and "));
  if (census.not_finite > 0)
    clues.push_back(
        fmt::format("{} of the {} wrong elements are not finite", census.not_finite, census.count));
  if (2 * census.zeros > census.count)
    clues.push_back(fmt::format("{} of the {} wrong elements are 0: were they written?",
                                census.zeros, census.count));
  return onset;
}

}  // namespace mambacheck::diagnosis

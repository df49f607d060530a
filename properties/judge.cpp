#include "properties/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/hash.hpp"
#include "reference/budget/perturbation.hpp"
#include "reference/numbers/math.hpp"

namespace mambacheck {
namespace {

using reference::Expectation;
using reference::ExpectedTensor;
using reference::Limits;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::size_t kGainBuckets = 4096;
constexpr double kSharpGain = 0.25;

// An angle is worth testing to a radian. What underflows is as good as zero.
double signal(const Limits& limits, const TensorSpec& spec, Index i) {
  if (spec.quantity == Quantity::state_angle) return 1;
  return limits.magnitude(i) > 2 * limits.underflow() ? limits.magnitude(i) : 0;
}

class TensorJudge {
 public:
  TensorJudge(const Expectation& expectation, const ExpectedTensor& expected, const Tensor& got)
      : expectation_(expectation),
        expected_(expected),
        spec_(expected.spec),
        limits_(expected, expectation.contract, got.type()),
        got_(got.values()),
        largest_(std::min(largest_finite(got.type()),
                          largest_finite(spec_.type(expectation.contract)))) {
    errors_.reserve(got_.size());
    for (Index i = 0; i < std::ssize(got_); ++i) errors_.push_back(error(i));
  }

  [[nodiscard]] Finding finding() const {
    Finding result = scores();
    if (result.verdict() == Verdict::fail && !result.map)  // only a statistic failed
      result.map = map_errors(spec_, std::ssize(got_), [&](Index i) { return sample(i); });
    return result;
  }

 private:
  [[nodiscard]] Finding scores() const {
    const bool angle = spec_.quantity == Quantity::state_angle;
    Finding result = compare(spec_, "error", std::ssize(got_), [&](Index i) { return sample(i); });
    const bool finite = std::isfinite(result.worst().ratio);
    if (expected_.sigma.empty() || !finite) return result;
    if (!expectation_.structure.sparse) result.scores.push_back(rms());
    if (angle) return result;
    const Gain found = gain();
    result.scores.push_back(found.score);
    // Many swamped elements together may still give a sharp factor.
    if (spec_.quantity == Quantity::gradient && found.limit < kSharpGain)
      result.may_be_swamped = true;
    return result;
  }

  [[nodiscard]] Sample sample(Index i) const {
    const bool untested = overflowed(i) || !std::isfinite(expected_.truth[i].hi);
    return {got_[i], expected_.truth[i].hi, errors_[i], untested ? kInfinity : limits_.allowed(i),
            signal(limits_, spec_, i)};
  }

  // Where the truth, or a value within the budget of it, does not fit the type, a kernel may
  // saturate, or give an infinity, or a NaN made from one.
  [[nodiscard]] bool overflowed(Index i) const {
    const double truth = expected_.truth[i].hi, got = got_[i];
    if (std::isnan(got)) return std::abs(truth) > largest_;
    if (std::abs(got) < largest_ || std::signbit(got) != std::signbit(truth)) return false;
    const double reach = std::abs(truth) + std::min(limits_.allowed(i), std::abs(truth));
    return reach > largest_ && (std::isinf(got) || std::abs(got) == largest_);
  }

  [[nodiscard]] double error(Index i) const {
    if (overflowed(i) || !std::isfinite(expected_.truth[i].hi)) return 0;
    return std::isfinite(got_[i]) ? limits_.error(i, got_[i]) : kInfinity;
  }

  // How many independent rounding errors a slice has. A row along the last axis shares them. So
  // does a head's whole state, which may be one token's write under one error in its decay.
  [[nodiscard]] Index independent_rows(std::optional<std::size_t> sliced) const {
    using enum Quantity;
    const Quantity quantity = spec_.gradient_of.value_or(spec_.quantity);
    const bool matrix_state = quantity == state || quantity == state_write;
    // The gradients of angles and decays are running sums, so all tokens share their errors.
    const bool running = quantity == angle || quantity == angle_logit || quantity == log_decay ||
                         quantity == step || quantity == step_logit;
    Index rows = 1;
    for (std::size_t axis = 0; axis + 1 < spec_.axes.size(); ++axis) {
      const Axis& each = spec_.axes[axis];
      const bool shared =
          running ? each.label == "T"
                  : matrix_state && each.label != "n" && each.label != "H" && each.label != "E";
      if (axis != sliced && !shared) rows *= each.size;
    }
    return rows;
  }

  // The RMS of error/sigma, over the whole tensor and each index of each axis.
  [[nodiscard]] Score rms() const {
    const Shape shape = spec_.shape();
    std::vector<std::vector<double>> sums;
    for (const Index size : shape) sums.emplace_back(size);
    const Index count = std::ssize(got_), width = shape.back(), rows = count / width;
    double total = 0;
    for (Index row = 0; row < rows; ++row) {
      double sum = 0;
      for (Index c = 0; c < width; ++c) {
        const Index i = row * width + c;
        const double z = limits_.beyond_truncation(i, errors_[i]) / limits_.sigma(i);
        sum += z * z;
        sums.back()[c] += z * z;
      }
      total += sum;
      Index rest = row;
      for (std::size_t axis = shape.size() - 1; axis-- > 0; rest /= shape[axis])
        sums[axis][rest % shape[axis]] += sum;
    }

    // Where inputs repeat, one rounding can decide a whole slice, and it may be sqrt(3) sigma.
    const double base = expectation_.structure.repetitive ? 2.5 : 1.5;
    Score worst{"rms", -1};
    const auto consider = [&](double sum, Index elements, Index slice_rows, const auto& place) {
      const double value = std::sqrt(sum / elements), limit = base + 4 / std::sqrt(slice_rows);
      if (value / limit <= worst.ratio) return;
      worst = {
          "rms", value / limit, place(),
          fmt::format("errors there average {:.3g} times what rounding explains; allowed {:.3g}",
                      value, limit)};
    };
    consider(total, count, independent_rows({}), [&] { return "all of " + spec_.name; });
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      for (Index at = 0; at < shape[axis]; ++at) {
        consider(sums[axis][at], count / shape[axis], independent_rows(axis),
                 [&] { return fmt::format("{}[{}={}]", spec_.name, spec_.axes[axis].label, at); });
      }
    }
    return worst;
  }

  struct Gain {
    Score score;
    double limit;
  };

  // The factor by which the whole tensor is off, by weighted least squares.
  [[nodiscard]] Gain gain() const {
    const Contract& contract = expectation_.contract;
    double weighted_error = 0, total = 0, lost_to_underflow = 0;
    // Nearly equal results are rounded alike when they are stored, so they share a bucket.
    std::vector<double> buckets(kGainBuckets);
    const int alike_bits = std::max(std::ilogb(limits_.roundoff()) + 50, 0);
    for (Index i = 0; i < std::ssize(got_); ++i) {
      const double truth = expected_.truth[i].hi;
      const double deviation = reference::gain_deviation(truth, expected_.sigma[i], contract);
      if (!std::isfinite(deviation)) continue;
      const double size = truth / deviation;
      weighted_error += size * (errors_[i] / deviation);
      total += size * size;
      buckets[scramble(std::bit_cast<std::uint64_t>(std::abs(truth)) >> alike_bits) %
              kGainBuckets] += size * size;
      lost_to_underflow += std::abs(size) * (limits_.underflow() / deviation);
    }
    if (total == 0) return {{"gain"}, kInfinity};
    const double squares = std::inner_product(buckets.begin(), buckets.end(), buckets.begin(), 0.0);
    const double storing = limits_.roundoff() * std::sqrt(squares / 3) / total;
    const double gain = weighted_error / total;
    const double limit = 6 * std::hypot(expected_.gain_sigma, storing) +
                         (gain < 0 ? limits_.truncation() : 0) + contract.operand_roundoff / 4 +
                         16 * contract.accumulator_roundoff() + lost_to_underflow / total;
    return {
        {"gain", std::abs(gain) / limit, "all of " + spec_.name,
         fmt::format("it is too {} by a factor of 1 {} {:.3g}; allowed {:.3g}",
                     gain > 0 ? "large" : "small", gain > 0 ? '+' : '-', std::abs(gain), limit)},
        limit};
  }

  const Expectation& expectation_;
  const ExpectedTensor& expected_;
  const TensorSpec& spec_;
  Limits limits_;
  std::vector<double> got_, errors_;
  double largest_;
};

}  // namespace

std::vector<Finding> judge(const Expectation& expectation, const Tensors& results) {
  std::vector<Finding> findings;
  for (const ExpectedTensor& expected : expectation.tensors) {
    const auto got = results.find(expected.spec.name);
    if (got == results.end() || expected.truth.empty()) continue;
    findings.push_back(TensorJudge(expectation, expected, got->second).finding());
  }
  return findings;
}

std::vector<Finding> compare_runs(const Expectation& expectation, const Tensors& results,
                                  const Tensors& others, const std::string& check) {
  std::vector<Finding> findings;
  for (const ExpectedTensor& expected : expectation.tensors) {
    const std::string& name = expected.spec.name;
    if (!results.contains(name) || !others.contains(name) || expected.truth.empty()) continue;
    const Limits limits(expected, expectation.contract, results.at(name).type()),
        other_limits(expected, expectation.contract, others.at(name).type());
    const std::vector<double> got = results.at(name).values(), other = others.at(name).values();
    const bool angle = expected.spec.quantity == Quantity::state_angle;
    findings.push_back(compare(expected.spec, check, std::ssize(got), [&](Index i) {
      const double difference = got[i] == other[i] ? 0 : got[i] - other[i];
      return Sample{got[i], other[i],
                    angle ? reference::Math<double>::wrap(difference) : difference,
                    limits.allowed(i) + other_limits.allowed(i), signal(limits, expected.spec, i)};
    }));
  }
  return findings;
}

}  // namespace mambacheck

#include "reference/budget/structure.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/hash.hpp"

namespace mambacheck::reference {
namespace {

// Fewer 16-bit values than this also repeat by chance.
constexpr Index kValuesInPattern = 6;

// Text repeats its common tokens here and there, which does no harm. Runs of them do.
constexpr double kScatteredShare = 0.25;
constexpr Index kTokensInRun = 4, kHarmlessRuns = 8;

struct Repeats {
  Index patterns, repeated;
};

// Of the patterns of so many consecutive tokens, given the hash of each token, [batch, tokens].
Repeats count_repeats(const std::vector<std::uint64_t>& rows, Index tokens, Index length,
                      bool skip_zeros) {
  std::vector<std::uint64_t> hashes;
  for (Index first = 0; first < std::ssize(rows); ++first) {
    if (first % tokens + length > tokens) continue;
    const std::span pattern(&rows[first], length);
    if (skip_zeros && std::ranges::count(pattern, 0U) > 0) continue;
    hashes.push_back(combine(0, std::as_bytes(pattern)));
  }
  std::ranges::sort(hashes);
  return {std::ssize(hashes), hashes.end() - std::unique(hashes.begin(), hashes.end())};
}

// Of the values as far as a kernel keeps them. Zeros alone give 0.
std::uint64_t hash_of(const Tensor& tensor, Index first, Index count, int dropped_bits) {
  std::uint64_t hash = 0;
  for (Index i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint64_t>(tensor.at(first + i));
    if (bits << 1 != 0) hash = combine(hash + i, bits >> dropped_bits);
  }
  return hash;
}

// Whether some head sees the same tokens again and again, in one row or in several.
bool repeats(const TensorSpec& spec, const Tensor& tensor, Index tokens, int dropped_bits) {
  if (tensor.size() == 0) return false;
  const Axis& last = spec.axes.back();
  const Index width = last.label == "T" || last.label == "H" ? 1 : last.size;
  const Index batch = spec.axes[0].size, tracks = tensor.size() / (batch * tokens * width);
  const Index shortest = std::min((kValuesInPattern + width - 1) / width, tokens);

  // A zero in x, or in one channel of B or C, is not rounded, so runs of them are only sparse.
  const bool skip_zeros = spec.quantity == Quantity::value || spec.quantity == Quantity::upstream ||
                          (last.label == "T" && spec.axis("N"));

  std::vector<std::uint64_t> rows(batch * tokens);
  for (Index track = 0; track < tracks; ++track) {
    for (Index i = 0; i < batch * tokens; ++i) {
      const Index row = last.label == "T" ? (i / tokens * tracks + track) * tokens + i % tokens
                                          : i * tracks + track;
      rows[i] = hash_of(tensor, row * width, width, dropped_bits);
    }
    const Repeats scattered = count_repeats(rows, tokens, shortest, skip_zeros);
    if (scattered.repeated > kScatteredShare * scattered.patterns) return true;
    if (count_repeats(rows, tokens, std::max(shortest, kTokensInRun), skip_zeros).repeated >
        kHarmlessRuns)
      return true;
  }
  return false;
}

double root_mean_square(const Tensor& tensor) {
  double sum = 0;
  for (const double value : tensor.values()) sum += value * value;
  return std::sqrt(sum / std::max<Index>(tensor.size(), 1));
}

// Then the convolution gives much the same for every token, whatever the input.
bool input_vanishes_beside_a_bias(const Case& problem, double roundoff) {
  constexpr double kRoundoffs = 16;
  const auto size = [&](const char* name) {
    return problem.inputs.contains(name) ? root_mean_square(problem.inputs.at(name)) : 0;
  };
  const double gain = size("conv1d.weight") * std::sqrt(problem.sizes.K);
  return size("input") * size("in_proj.weight") * std::sqrt(problem.sizes.d) * gain <
         kRoundoffs * roundoff * (size("conv1d.bias") + size("in_proj.bias") * gain);
}

}  // namespace

Structure structure_of(const Case& problem, const Contract& contract) {
  const double roundoff = std::max(contract.operand_roundoff, unit_roundoff(contract.narrow));
  const int dropped_bits = std::ilogb(roundoff) + 53;
  // A narrow state that changes slowly is rounded the same way again and again.
  Structure structure{.repetitive = contract.state_roundoff > contract.accumulator_roundoff(),
                      .sparse = false};
  // In a layer of a few channels, the rounding of a few weights decides every token.
  if (problem.op == MC_LAYER && problem.sizes.d < 4) structure.repetitive = true;
  if (problem.sizes.K > 0 && input_vanishes_beside_a_bias(problem, roundoff))
    structure.repetitive = true;
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() || !spec.axis("T")) continue;
    const Tensor& tensor = problem.inputs.at(spec.name);
    structure.repetitive =
        structure.repetitive || repeats(spec, tensor, problem.sizes.T, dropped_bits);
    if (spec.quantity == Quantity::value || spec.quantity == Quantity::layer_input ||
        spec.quantity == Quantity::upstream) {
      structure.sparse =
          structure.sparse || 2 * std::ranges::count(tensor.values(), 0.0) > tensor.size();
    }
  }
  return structure;
}

}  // namespace mambacheck::reference

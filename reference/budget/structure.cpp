#include "reference/budget/structure.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/hash.hpp"

namespace mambacheck::reference {
namespace {

// Fewer 16-bit values than this also repeat by chance.
constexpr Index kValuesInPattern = 6;

// A few repeats matter in a short sequence, and a run of some length in any.
bool many_repeats(std::vector<std::uint64_t> hashes) {
  std::ranges::sort(hashes);
  const Index repeats = hashes.end() - std::unique(hashes.begin(), hashes.end());
  return repeats > std::min<Index>(std::ssize(hashes) / 8, 8);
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

// Whether some head sees the same short run of tokens again and again, in one row or in several.
bool repeats(const TensorSpec& spec, const Tensor& tensor, Index tokens, int dropped_bits) {
  if (tensor.size() == 0) return false;
  const Axis& last = spec.axes.back();
  const Index width = last.label == "T" || last.label == "H" ? 1 : last.size;
  const Index batch = spec.axes[0].size, tracks = tensor.size() / (batch * tokens * width);
  const Index run = std::min((kValuesInPattern + width - 1) / width, tokens);

  for (Index track = 0; track < tracks; ++track) {
    std::vector<std::uint64_t> patterns, rows(tokens);
    for (Index b = 0; b < batch; ++b) {
      for (Index t = 0; t < tokens; ++t) {
        const Index row = last.label == "T" ? (b * tracks + track) * tokens + t
                                            : (b * tokens + t) * tracks + track;
        rows[t] = hash_of(tensor, row * width, width, dropped_bits);
      }
      for (Index first = 0; first + run <= tokens; ++first) {
        const std::span pattern(&rows[first], run);
        // A zero in x is not rounded, so runs of them are only sparse.
        if (spec.quantity == Quantity::value && std::ranges::count(pattern, 0U) == run) continue;
        patterns.push_back(combine(0, std::as_bytes(pattern)));
      }
    }
    if (many_repeats(std::move(patterns))) return true;
  }
  return false;
}

}  // namespace

Structure structure_of(const Case& problem, const Contract& contract) {
  const int dropped_bits =
      std::ilogb(std::max(contract.operand_roundoff, unit_roundoff(contract.narrow))) + 53;
  // A narrow state that changes slowly is rounded the same way again and again.
  Structure structure{.repetitive = contract.state_roundoff > contract.accumulator_roundoff(),
                      .sparse = false};
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() || !spec.axis("T")) continue;
    const Tensor& tensor = problem.inputs.at(spec.name);
    structure.repetitive =
        structure.repetitive || repeats(spec, tensor, problem.sizes.T, dropped_bits);
    if (spec.quantity == Quantity::value || spec.quantity == Quantity::layer_input) {
      structure.sparse = 2 * std::ranges::count(tensor.values(), 0.0) > tensor.size();
    }
  }
  return structure;
}

}  // namespace mambacheck::reference

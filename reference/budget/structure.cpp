#include "reference/budget/structure.hpp"

#include <algorithm>

#include "core/hash.hpp"

namespace mambacheck::reference {
namespace {

// Fewer 16-bit values than this also repeat by chance.
constexpr Index kValuesInPattern = 6;
// The share of repeats from which they matter.
constexpr double kRepeatedShare = 0.125;

double repeated_share(std::vector<std::uint64_t>& hashes) {
  std::ranges::sort(hashes);
  return static_cast<double>(hashes.end() - std::unique(hashes.begin(), hashes.end())) /
         std::max<double>(std::ssize(hashes), 1);
}

// Whether some head sees the same short run of tokens again and again, in one row or in several.
bool repeats(const TensorSpec& spec, const Tensor& tensor, Index tokens) {
  const std::size_t last = spec.axes.size() - 1;
  const Index row =
      spec.axes[last].label == "T" || spec.axes[last].label == "H" ? 1 : spec.axes[last].size;
  if (tensor.size() == 0) return false;
  const Index batch = spec.axes[0].size, tracks = tensor.size() / (batch * tokens * row);
  const Index run = std::min((kValuesInPattern + row - 1) / row, tokens);
  const bool token_is_last = *spec.axis("T") == last;
  const std::size_t row_bytes = row * info(tensor.type()).bytes;

  for (Index track = 0; track < tracks; ++track) {
    std::vector<std::uint64_t> hashes;
    for (Index b = 0; b < batch; ++b) {
      for (Index first = 0; first + run <= tokens; ++first) {
        std::uint64_t hash = 0;
        bool zero = true;
        for (Index t = first; t < first + run; ++t) {
          const Index at =
              token_is_last ? (b * tracks + track) * tokens + t : (b * tokens + t) * tracks + track;
          const auto bytes = tensor.bytes().subspan(at * row_bytes, row_bytes);
          hash = combine(hash, bytes);
          zero = zero &&
                 std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
        }
        // A zero in x is not rounded, so runs of them are only sparse.
        if (!zero || spec.quantity != Quantity::value) hashes.push_back(hash);
      }
    }
    if (repeated_share(hashes) > kRepeatedShare) return true;
  }
  return false;
}

}  // namespace

Structure structure_of(const Case& problem) {
  Structure structure{false, false};
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() || !spec.axis("T")) continue;
    const Tensor& tensor = problem.inputs.at(spec.name);
    structure.repetitive = structure.repetitive || repeats(spec, tensor, problem.sizes.T);
    if (spec.quantity == Quantity::value || spec.quantity == Quantity::layer_input) {
      structure.sparse = 2 * std::ranges::count(tensor.values(), 0.0) > tensor.size();
    }
  }
  return structure;
}

}  // namespace mambacheck::reference

#include "cpu/layer/linear.hpp"

#include <algorithm>
#include <optional>
#include <type_traits>
#include <vector>

#include "cpu/numeric/dots.hpp"
#include "cpu/numeric/formats.hpp"
#include "cpu/numeric/gemm.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/tiles.hpp"
#include "cpu/numeric/transpose.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

// Fetching a weight from memory takes about as long as so many multiply-adds.
constexpr Index kFetchCost = 8;
// A task is a panel of one or more strips of weights. Every kernel's tile divides a strip, so the
// bits do not depend on the size of a panel, which follows the thread count.
constexpr Index kStripRows = 48, kMostStrips = 4;
// The most inputs for dot products, and for register tiles. Beyond them, enough inputs use each
// weight to pay for the packing that the general product needs.
constexpr Index kMostStreamed = 8, kMostTiled = 64;

struct Panel {
  const Linear* linear;
  Index first_row, rows, out_column;
};

std::vector<Panel> cut_into_panels(std::initializer_list<const Linear*> linears, Index rows) {
  std::vector<Panel> panels;
  Index column = 0;
  for (const Linear* linear : linears) {
    for (Index row = 0; row < linear->rows; row += rows) {
      panels.push_back({linear, row, std::min(rows, linear->rows - row), column + row});
    }
    column += linear->rows;
  }
  return panels;
}

// Multiplies the inputs by panels of weights, in the way that suits their number.
template <class Real>
class Multiplier {
 public:
  explicit Multiplier(Matrix<Real> inputs) : inputs_(inputs) {
    if (inputs.rows > kMostTiled) {
      packed_.emplace(inputs);
    } else if (!streamed()) {
      transpose(inputs, transposed_.emplace(inputs.columns, inputs.rows));
    }
  }

  void apply(const Slice& weights, Matrix<Real> out) const {
    const Index rows = out.columns, columns = inputs_.columns;
    if constexpr (std::is_same_v<Real, float>) {
      const auto half = weights.as_matrix<Half>(rows, columns);
      const auto bfloat = weights.as_matrix<BFloat>(rows, columns);
      if (streamed() && half) return dot_rows(inputs_, *half, out);
      if (streamed() && bfloat) return dot_rows(inputs_, *bfloat, out);
    }
    if (const auto direct = weights.as_matrix<Real>(rows, columns)) return apply(*direct, out);
    const Buffer<Real> converted(rows, columns);
    read(weights, converted);
    apply(converted, out);
  }

 private:
  [[nodiscard]] bool streamed() const { return inputs_.rows <= kMostStreamed; }

  void apply(Matrix<Real> weights, Matrix<Real> out) const {
    if (packed_) {
      packed_->multiply(weights, out);
    } else if (transposed_) {
      const Buffer<Real> product(weights.rows, inputs_.rows);
      multiply(plain(weights), *transposed_, product);
      transpose(product, out);
    } else {
      dot_rows(inputs_, weights, out);
    }
  }

  Matrix<Real> inputs_;
  std::optional<Buffer<Real>> transposed_;
  std::optional<PackedInputs<Real>> packed_;
};

template <class Real>
void add_bias(const Slice& from, Matrix<Real> out) {
  Real bias[kStripRows * kMostStrips];
  read<Real>(from, {bias, 1, out.columns, 0});
  add_rows(out, {bias, out.rows, out.columns, 0}, out);
}

}  // namespace

template <class Real>
void apply_linears(std::initializer_list<const Linear*> linears, Matrix<Real> inputs,
                   Matrix<Real> out) {
  if (inputs.rows == 0) return;
  const Index threads = threads_for((inputs.rows + kFetchCost) * inputs.columns * out.columns);
  // At least two panels for each thread, if there are strips enough.
  const Index strips = std::clamp<Index>(out.columns / (2 * threads * kStripRows), 1, kMostStrips);
  const std::vector<Panel> panels = cut_into_panels(linears, strips * kStripRows);
  const Multiplier<Real> multiplier(inputs);
  share_tasks(std::ssize(panels), threads, [&](Tasks& tasks) {
    while (const auto task = tasks.next()) {
      const auto [linear, first_row, rows, out_column] = panels[*task];
      const Matrix<Real> result = out.column_range(out_column, rows);
      multiplier.apply(slice(linear->weight, {first_row}, 0, 1), result);
      if (present(linear->bias)) add_bias(slice(linear->bias, {first_row}, 0), result);
    }
  });
}

template void apply_linears(std::initializer_list<const Linear*>, Matrix<float>, Matrix<float>);
template void apply_linears(std::initializer_list<const Linear*>, Matrix<double>, Matrix<double>);

}  // namespace mambacheck::impl::cpu

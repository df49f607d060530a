#include "cpu/layer/linear.hpp"

#include <algorithm>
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
// The rows of weights in a task. They do not depend on the thread count, so neither do the bits.
constexpr Index kPanelRows = 192;

struct Panel {
  const Linear* linear;
  Index first_row, rows, out_column;
};

// Multiplies the inputs by panels of weights, in the way that suits their number. Packing the
// weights for the general product pays only if many inputs use them.
template <class Real>
class Multiplier {
 public:
  explicit Multiplier(Matrix<Real> inputs)
      : inputs_(inputs), transposed_(tiled() ? inputs.columns : 0, inputs.rows) {
    if (tiled()) transpose(inputs, transposed_);
  }

  void apply(const Slice& weights, Matrix<Real> out) const {
    const Index rows = out.columns, columns = inputs_.columns;
    if constexpr (std::is_same_v<Real, float>) {
      if (streamed()) {
        if (const auto half = weights.as_matrix<Half>(rows, columns))
          return dot_rows(inputs_, *half, out);
        if (const auto bfloat = weights.as_matrix<BFloat>(rows, columns))
          return dot_rows(inputs_, *bfloat, out);
      }
    }
    if (const auto direct = weights.as_matrix<Real>(rows, columns)) return apply(*direct, out);
    const Buffer<Real> converted(rows, columns);
    read(weights, converted);
    apply(converted, out);
  }

 private:
  [[nodiscard]] bool streamed() const { return inputs_.rows <= 8; }
  [[nodiscard]] bool tiled() const { return !streamed() && inputs_.rows <= 64; }

  void apply(Matrix<Real> weights, Matrix<Real> out) const {
    if (streamed()) return dot_rows(inputs_, weights, out);
    if (!tiled()) return gemm(inputs_, weights, out);
    const Buffer<Real> product(weights.rows, inputs_.rows);
    multiply(plain(weights), transposed_, product);
    transpose(product, out);
  }

  Matrix<Real> inputs_;
  Buffer<Real> transposed_;
};

template <class Real>
void add_bias(const Slice& from, Matrix<Real> out) {
  Real bias[kPanelRows];
  read<Real>(from, {bias, 1, out.columns, 0});
  add_rows(out, {bias, out.rows, out.columns, 0}, out);
}

}  // namespace

template <class Real>
void apply_linears(std::initializer_list<const Linear*> linears, Matrix<Real> inputs,
                   Matrix<Real> out) {
  if (inputs.rows == 0) return;
  std::vector<Panel> panels;
  Index width = 0;
  for (const Linear* linear : linears) {
    for (Index row = 0; row < linear->rows; row += kPanelRows) {
      panels.push_back({linear, row, std::min(kPanelRows, linear->rows - row), width + row});
    }
    width += linear->rows;
  }
  const Multiplier<Real> multiplier(inputs);
  const Index threads = threads_for((inputs.rows + kFetchCost) * inputs.columns * width);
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

#include "cpu/layer/linear.hpp"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "cpu/numeric/dots.hpp"
#include "cpu/numeric/formats.hpp"
#include "cpu/numeric/gemm.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

// Up to so many inputs, packing the weights for a general product costs more than it saves.
constexpr Index kFewInputs = 16;
// The rows of weights in a task. They do not depend on the thread count, so neither do the bits.
constexpr Index kPanelRows = 192;
// Fetching a weight from memory takes about as long as so many multiply-adds.
constexpr Index kFetchCost = 8;

struct Panel {
  const Linear* linear;
  Index first_row, rows, out_column;
};

template <class Real>
void apply_weights(const Slice& weights, Matrix<Real> inputs, Matrix<Real> out) {
  const Index rows = out.columns, columns = inputs.columns;
  const bool few = inputs.rows <= kFewInputs;
  if constexpr (std::is_same_v<Real, float>) {
    if (few) {
      if (const auto half = weights.as_matrix<Half>(rows, columns))
        return dot_rows(inputs, *half, out);
      if (const auto bfloat = weights.as_matrix<BFloat>(rows, columns))
        return dot_rows(inputs, *bfloat, out);
    }
  }
  const auto product = few ? dot_rows<Real, Real> : gemm<Real>;
  if (const auto direct = weights.as_matrix<Real>(rows, columns))
    return product(inputs, *direct, out);
  const Buffer<Real> converted(rows, columns);
  read(weights, converted);
  product(inputs, converted, out);
}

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
  const Index threads = threads_for((inputs.rows + kFetchCost) * inputs.columns * width);
  share_tasks(std::ssize(panels), threads, [&](Tasks& tasks) {
    while (const auto task = tasks.next()) {
      const auto [linear, first_row, rows, out_column] = panels[*task];
      const Matrix<Real> result = out.column_range(out_column, rows);
      apply_weights(slice(linear->weight, {first_row}, 0, 1), inputs, result);
      if (present(linear->bias)) add_bias(slice(linear->bias, {first_row}, 0), result);
    }
  });
}

template void apply_linears(std::initializer_list<const Linear*>, Matrix<float>, Matrix<float>);
template void apply_linears(std::initializer_list<const Linear*>, Matrix<double>, Matrix<double>);

}  // namespace mambacheck::impl::cpu

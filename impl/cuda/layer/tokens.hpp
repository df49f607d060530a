// The matrices between a layer's kernels.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "cuda/layer/elementwise.hpp"
#include "cuda/layer/matmul.hpp"
#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda {

// Makes and views matrices that have a row for each of b x T tokens.
class Tokens {
 public:
  Tokens(Size b, Size T, Context& context)
      : b_(b), T_(T), context_(context), run_(Matrix::kRowAlignment / bytes_of(context.operand)) {}

  [[nodiscard]] Matrix allocate(Size columns) const {
    const Size pitch = ceil_div(columns, run_) * run_;
    return {context_.scratch<char>(b_ * T_ * pitch * bytes_of(context_.operand)), b_ * T_, columns,
            pitch};
  }

  // The columns from `first` on, as [b,T,...] with these strides for the further axes.
  [[nodiscard]] View view(const Matrix& matrix, Size first = 0,
                          std::initializer_list<Size> strides = {1}) const {
    View result{matrix.data, context_.operand, {T_ * matrix.pitch, matrix.pitch}};
    if (present(result))
      result.data = static_cast<char*>(result.data) + first * bytes_of(result.type);
    std::ranges::copy(strides, result.stride + 2);
    return result;
  }

  // The tensor [b,T,columns] itself, if it is laid out as a Matrix.
  [[nodiscard]] std::optional<Matrix> in_place(const View& tensor, Size columns) const {
    const Size pitch = T_ > 1 ? tensor.stride[1] : b_ > 1 ? tensor.stride[0] : columns;
    const bool evenly_spaced = b_ == 1 || tensor.stride[0] == T_ * pitch;
    if (!has_runs(tensor, context_.operand, 2, run_) || !evenly_spaced || pitch < columns ||
        pitch % run_ != 0 || pitch > kLargestPitch) {
      return std::nullopt;
    }
    return Matrix{tensor.data, b_ * T_, columns, pitch};
  }

  // The tensor itself if possible, or else a copy.
  [[nodiscard]] Matrix matrix(const View& tensor, Size columns) const {
    if (const auto same = in_place(tensor, columns)) return *same;
    const Matrix copy = allocate(columns);
    convert(tensor, view(copy), b_, T_, columns, context_);
    return copy;
  }

  // One number for each head and token, with a head's tokens side by side.
  [[nodiscard]] View scalars(Size H, Type type) const {
    return {context_.scratch<char>(b_ * H * T_ * bytes_of(type)), type, {H * T_, 1, T_}};
  }

  [[nodiscard]] Matrix project(const Matrix& x, const Linear& linear) const {
    const Matrix out = allocate(linear.rows);
    project(x, linear, out);
    return out;
  }

  void project(const Matrix& x, const Linear& linear, const View& result) const {
    if (const auto same = in_place(result, linear.rows)) return project(x, linear, *same);
    convert(view(project(x, linear)), result, b_, T_, linear.rows, context_);
  }

 private:
  static constexpr Size kLargestPitch = Size{1} << 24;  // far below where cuBLASLt gives up

  void project(const Matrix& x, const Linear& linear, const Matrix& out) const {
    const View &weight = linear.weight, &bias = linear.bias;
    const View rows{weight.data, weight.type, {0, weight.stride[0], weight.stride[1]}};
    const View one_row{bias.data, bias.type, {0, 0, bias.stride[0]}};
    multiply(x, Tokens(1, linear.rows, context_).matrix(rows, linear.columns),
             present(bias) ? Tokens(1, 1, context_).matrix(one_row, linear.rows) : Matrix{}, out,
             context_);
  }

  Size b_, T_;
  Context& context_;
  int run_;  // elements in Matrix::kRowAlignment bytes
};

}  // namespace mambacheck::impl::cuda

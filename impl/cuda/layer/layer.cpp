// The layers: projections into scratch memory, the scan on views of it, and the projection back.
#include "cuda/layer/layer.hpp"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "cuda/layer/elementwise.hpp"
#include "cuda/layer/matmul.hpp"
#include "cuda/layout.hpp"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace {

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

void prepare_turned(Layer& layer, const Tokens& tokens, Context& context) {
  Scan& s = layer.scan;
  const Matrix projected = tokens.project(tokens.matrix(layer.input, layer.d), layer.in_proj);
  Size next = 0;
  const auto take = [&](Size width, std::initializer_list<Size> strides) {
    next += width;
    return tokens.view(projected, next - width, strides);
  };
  s.z = take(s.H * s.P, {s.P, 1});
  s.x = take(s.H * s.P, {s.P, 0, 1});
  s.B = take(s.R * s.G * s.N, {s.N, s.G * s.N, 1});
  s.C = take(s.R * s.G * s.N, {s.N, s.G * s.N, 1});
  const View dt = take(s.H, {1});
  const View a = take(s.H, {1});
  s.lam = take(s.H, {1});
  s.angle = tokens.view(tokens.matrix(take(s.S, {1}), s.S), 0, {0, 1});
  activate_turned(layer, dt, a, context);
}

void prepare_dense(Layer& layer, const Tokens& tokens, Context& context) {
  Scan& s = layer.scan;
  const Matrix input = tokens.allocate(layer.d);
  const View& raw = layer.input;
  normalize({raw.data, raw.type, {raw.stride[0], raw.stride[1], 0, 0, raw.stride[2]}},
            layer.input_norm, s.eps, tokens.view(input, 0, {0, 0, 1}), {s.b, s.T, 1, 1, layer.d},
            context);
  const auto project = [&](const Linear& linear, std::initializer_list<Size> strides) {
    return tokens.view(tokens.project(input, linear), 0, strides);
  };
  s.z = project(layer.in_proj, {s.R * s.P, 1, s.P});
  s.x = project(layer.x_proj, {s.P * s.R, 1, s.R});
  s.B = project(layer.B_proj, {s.R * s.N, s.N, 1});
  s.C = project(layer.C_proj, {s.R * s.N, s.N, 1});
  s.angle = project(layer.theta_proj, {s.S, 1});
  s.lam = tokens.scalars(s.H, Type::f64);  // so that 1 - lam stays accurate near 1
  activate_dense(layer, project(layer.dt_proj, {1}), project(layer.lam_proj, {1}), context);
}

}  // namespace

void run_layer(Layer layer, mc_path path, const Pending& pending, Context& context) {
  Scan& s = layer.scan;
  const Tokens tokens(s.b, s.T, context);
  s.dt = tokens.scalars(s.H, Type::f32);
  s.adt = tokens.scalars(s.H, Type::f32);
  (s.dense ? prepare_dense : prepare_turned)(layer, tokens, context);
  const NormShape keys{s.b, s.T, s.G, s.R, s.N};
  normalize(s.B, layer.B_norm, s.eps, s.B, keys, context);
  normalize(s.C, layer.C_norm, s.eps, s.C, keys, context);

  const Matrix mixed = tokens.allocate(layer.out_proj.columns);
  s.out = s.dense ? tokens.view(mixed, 0, {s.R * s.P, s.P, 1}) : tokens.view(mixed, 0, {s.P, 0, 1});
  run_scan({s, {}}, path, pending, context);
  tokens.project(mixed, layer.out_proj, layer.out);
}

}  // namespace mambacheck::impl::cuda

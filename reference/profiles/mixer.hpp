// What Mamba-1 and Mamba-2 have in common, around their recurrences. A tensor with tokens is
// [b*T, width] here, whatever its layout in the case.
#pragma once

#include "reference/fields.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {

template <class Real>
struct MixerOperands {
  std::vector<Real> x, z;       // [b*T, H*P]; no gate if z is empty
  std::vector<Real> step;       // [b*T, H]: the argument of softplus, until prepare() makes it dt
  std::vector<Real> B, C;       // [b*T, G*N]
  std::vector<Real> step_bias;  // [H], or empty
  std::vector<Real> A;          // [H], or [H,N] in Mamba-1
  std::vector<Real> D;          // [H], [H,P], or empty
};

// Some columns of some rows of a compact matrix.
template <class Real>
std::vector<Real> submatrix(const std::vector<Real>& matrix, Index width, Index first_row,
                            Index rows, Index first_column, Index columns) {
  if (rows == 0) return {};
  const Rows<Real> view{.data = &matrix[first_column], .token = width, .channel = 1};
  return view.gather({0, first_row, first_row + rows}, 0, 1, columns);
}

// The inverse, for whole rows of the part.
template <class Real>
void set_submatrix(std::vector<Real>& matrix, Index width, Index first_row, Index first_column,
                   const std::vector<Real>& part, Index columns) {
  for (Index row = 0; row < std::ssize(part) / columns; ++row)
    std::copy_n(&part[row * columns], columns, &matrix[(first_row + row) * width + first_column]);
}

template <class Real>
class Mixer {
 public:
  using Vector = std::vector<Real>;

  Mixer(const Case& problem, const Fields<Real>& inputs, Arithmetic<Real>& arithmetic)
      : problem_(problem),
        s_(problem.sizes),
        inputs_(inputs),
        a_(arithmetic),
        layers_(arithmetic) {}

  // Empty if the case has no such tensor.
  [[nodiscard]] Vector optional(std::string_view name) const {
    const auto found = inputs_.find(name);
    return found == inputs_.end() ? Vector() : found->second;
  }

  // A, from A_log.
  [[nodiscard]] Vector rates() const {
    Vector A = inputs_.at("A_log");
    a_.store_repeated(A);
    A = mapped(std::move(A), [](const Real& log) -> Real { return -Math<Real>::exp(log); });
    a_.accumulate(A, kFunctionTerms);
    return A;
  }

  // A parameter is rounded once, alike for every sequence.
  void take_in(MixerOperands<Real>& in) const {
    for (Vector* values : {&in.x, &in.z, &in.step, &in.B, &in.C}) a_.cast(*values);
    for (Vector* values : {&in.step_bias, &in.A, &in.D}) a_.store_repeated(*values);
  }

  // What a scan does first.
  void prepare(MixerOperands<Real>& in) const {
    take_in(in);
    if (!in.step_bias.empty()) {
      broadcast(in.step, in.step_bias, [](Real& value, const Real& bias) { value += bias; });
      a_.store_repeated(in.step);  // on the grid of its other term, each sum cuts the bias alike
      a_.store(in.step);
    }
    a_.accumulate(in.step, 4);  // an exp that works in base 2 multiplies its argument
    in.step = layers_.softplus_of(std::move(in.step));
    a_.show("x", in.x), a_.show("B", in.B), a_.show("C", in.C), a_.show("dt", in.step);
  }

  // D for each channel, [H*P].
  [[nodiscard]] Vector for_each_channel(const Vector& skips) const {
    if (s_.channel_skip) return skips;
    return Rows<Real>{.data = skips.data(), .token = 1}.gather({0, 0, s_.H}, 0, 1, s_.P);
  }

  // (y + D x) silu(z)
  [[nodiscard]] Vector read_out(Vector y, const MixerOperands<Real>& in) const {
    a_.show("y", y);
    a_.store(y);
    if (!in.D.empty()) {
      Vector skip = in.x;
      broadcast(skip, for_each_channel(in.D), [](Real& x, const Real& factor) { x *= factor; });
      a_.store(skip);
      for (std::size_t i = 0; i < y.size(); ++i) y[i] += skip[i];
      a_.store(y);
    }
    if (!in.z.empty()) layers_.gate(y, in.z);
    a_.show("gated", y);
    return y;
  }

  // By the tensors "NAME.weight" and, with the option of that name, "NAME.bias".
  [[nodiscard]] Vector project(const std::string& name, Vector from, Index depth) const {
    Vector result = layers_.linear(std::move(from), inputs_.at(name + ".weight"), depth);
    if (s_.linear_bias) layers_.add(result, inputs_.at(name + ".bias"), depth);
    return result;
  }

  [[nodiscard]] Vector projected_input() const {
    Vector input = inputs_.at("input");
    a_.cast(input);
    return project("in_proj", std::move(input), s_.d);
  }

  // Consecutive columns of all tokens.
  [[nodiscard]] Vector columns(const Vector& all, Index first, Index count) const {
    const Index tokens = s_.b * s_.T;
    return submatrix(all, std::ssize(all) / std::max<Index>(tokens, 1), 0, tokens, first, count);
  }

  [[nodiscard]] Vector activated(const Vector& values) const {
    Vector result(values.size(), Real(1));
    layers_.gate(result, values);
    return result;
  }

  // Puts the last K - 1 inputs of each sequence among the results.
  [[nodiscard]] Vector convolution(const Vector& values, Fields<Real>& results) const {
    const Vector& weight = inputs_.at("conv1d.weight");
    const Index width = std::ssize(weight) / s_.K, kept = s_.K - 1;
    Vector taps = transposed(weight.data(), width, s_.K), sums(values.size());
    a_.store(taps);
    const std::vector<Sequence> sequences = problem_.sequences();
    for (Index i = 0; i < std::ssize(sequences); ++i) {
      const Index first = sequences[i].row * s_.T + sequences[i].begin,
                  tokens = sequences[i].length();
      Vector history(kept * width);
      if (s_.resumed)
        history = transposed(inputs_.at("initial_conv").data() + i * width * kept, width, kept);
      history.insert(history.end(), values.begin() + first * width,
                     values.begin() + (first + tokens) * width);
      std::ranges::copy(filtered(history, taps, width), sums.begin() + first * width);
      Vector last = transposed(history.data() + tokens * width, kept, width);
      a_.cast(last);
      std::ranges::copy(last, results.at("final_conv").begin() + i * width * kept);
    }
    if (!s_.unbiased) layers_.add(sums, inputs_.at("conv1d.bias"));
    return sums;
  }

 private:
  // From rows [K - 1 + tokens, width] and taps [K, width] to [tokens, width].
  [[nodiscard]] Vector filtered(const Vector& history, const Vector& taps, Index width) const {
    Vector sum(history.size() - (s_.K - 1) * width);
    for (Index k = 0; k < s_.K; ++k) {
      Vector terms(history.begin() + k * width, history.begin() + k * width + std::ssize(sum));
      // For each tap apart: a step reads earlier inputs from its narrow state, but its own as it
      // is.
      a_.cast(terms);
      broadcast(terms, submatrix(taps, width, k, 1, 0, width),
                [](Real& value, const Real& tap) { value *= tap; });
      a_.store(terms);
      for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += terms[i];
      if (k > 0) a_.store(sum);
    }
    return sum;
  }

  const Case& problem_;
  const Sizes& s_;
  const Fields<Real>& inputs_;
  Arithmetic<Real>& a_;
  Layers<Real> layers_;
};

}  // namespace mambacheck::reference

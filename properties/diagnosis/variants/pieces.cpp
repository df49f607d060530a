#include "properties/diagnosis/variants/pieces.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/layers.hpp"

namespace mambacheck::diagnosis {

using reference::kFunctionTerms;
using reference::mapped;
using Layers = reference::Layers<double>;
using Math = reference::Math<double>;

void offer_step(Conventions& conventions) {
  using enum Step;
  offer(conventions, "the step size", usual,
        {{bias_outside, "dt = softplus(dt) + bias"},
         {no_bias, "dt has no bias"},
         {bias_twice, "dt's bias is added twice"},
         {exp, "dt = exp(dt + bias)"},
         {clamped, "dt is clamped to [0.001, 0.1]"},
         {floored, "dt is at least 0.001"}});
}

Vector step_sizes(Vector projected, const Vector& bias, const Choice& choice, Engine engine) {
  using enum Step;
  const Layers layers(engine.arithmetic);
  const auto step = choice.get<Step>();
  if (step != bias_outside && step != no_bias) layers.add(projected, bias);
  if (step == bias_twice) layers.add(projected, bias);
  Vector dt;
  if (step == exp) {
    dt = mapped(std::move(projected), [](double value) { return Math::exp(value); });
    engine.arithmetic.store(dt, kFunctionTerms);
  } else {
    dt = layers.softplus_of(std::move(projected));
  }
  if (step == bias_outside) layers.add(dt, bias);
  if (step == clamped || step == floored) {
    for (double& value : dt) value = std::clamp(value, 0.001, step == clamped ? 0.1 : HUGE_VAL);
  }
  return dt;
}

void offer_gate(Conventions& conventions) {
  using enum Gate;
  offer(conventions, "the gate", silu,
        {{none, "no gate"},
         {sigmoid, "the gate is sigmoid(z)"},
         {gelu, "the gate is gelu(z)"},
         {relu, "the gate is relu(z)"},
         {identity, "the gate is z, without silu"}});
}

void gate(Vector& values, const Vector& arguments, const Choice& choice, Engine engine) {
  using enum Gate;
  const auto kind = choice.get<Gate>();
  if (kind == none) return;
  if (kind == silu) return Layers(engine.arithmetic).gate(values, arguments);
  Vector gates = arguments;
  for (double& z : gates) {
    if (kind == sigmoid) z = reference::sigmoid(z);
    if (kind == gelu) z *= std::erfc(-z / std::numbers::sqrt2) / 2;
    if (kind == relu) z = std::max(z, 0.0);
  }
  engine.arithmetic.store(gates, kFunctionTerms);
  if (kind == gelu) engine.arithmetic.after_silu(gates, arguments);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= gates[i];
}

void normalise(Vector& values, NormAxes axes, NormKind kind, double eps, Engine engine) {
  const Index width = axes.run * axes.across;
  // Calls visit(a value, the number of its norm).
  const auto each = [&](auto visit) {
    for (Index row = 0; row < std::ssize(values) / axes.run; ++row) {
      const Index norm = row / (axes.between * axes.across) * axes.between + row % axes.between;
      for (double& value : std::span(&values[row * axes.run], axes.run)) visit(value, norm);
    }
  };
  if (kind == NormKind::centred) {
    Vector sums(values.size() / width);
    each([&](double value, Index norm) { sums[norm] += value; });
    engine.arithmetic.store(sums, width);
    each([&](double& value, Index norm) { value -= sums[norm] / width; });
    engine.arithmetic.store(values);
  }
  Vector factors(values.size() / width);
  each([&](double value, Index norm) { factors[norm] += value * value; });
  const bool outside = kind == NormKind::eps_outside;
  for (double& sum : factors) sum = sum / (kind == NormKind::l2 ? 1 : width) + (outside ? 0 : eps);
  engine.arithmetic.store(factors, width);
  for (double& square : factors) square = 1 / (std::sqrt(square) + (outside ? eps : 0));
  engine.arithmetic.store(factors, kFunctionTerms);
  each([&](double& value, Index norm) { value *= factors[norm]; });
  engine.arithmetic.store(values);
}

void offer_eps(Conventions& conventions, std::size_t slot, std::string_view norm, double own) {
  Convention convention{fmt::format("{}'s eps", norm), slot, {{0, ""}}};
  for (std::size_t i = 1; i < kEps.size(); ++i) {
    if (kEps.at(i) == own) continue;
    convention.options.push_back(
        {static_cast<std::uint8_t>(i), fmt::format("{} is {:.3g}", convention.topic, kEps.at(i))});
  }
  conventions.push_back(std::move(convention));
}

void offer_residual(Conventions& conventions) {
  offer(conventions, "the residual", Residual::none,
        {{Residual::added, "the input is added to the output"}});
}

Vector project_out(Vector y, Index depth, const Subject& subject, const Choice& choice,
                   Engine engine) {
  const Layers layers(engine.arithmetic);
  const Vector& weight = subject.inputs.at("out_proj.weight");
  const Index width = std::ssize(weight) / depth, tokens = std::ssize(y) / depth;
  Vector out(tokens * width);
  if (engine.sketch) {  // a few tokens do not repay transposing the weight
    for (Index i = 0; i < tokens * width; ++i)
      out[i] = inner_product(&y[i / width * depth], &weight[i % width * depth], depth);
  } else {
    out = layers.linear(std::move(y), weight, depth);
  }
  if (subject.problem.inputs.contains("out_proj.bias"))
    layers.add(out, subject.inputs.at("out_proj.bias"), depth);
  if (choice.is(Residual::added)) {
    const Vector& input = subject.inputs.at("input");
    for (Index i = 0; i < tokens * width; ++i)
      out[i] += input[i / width * subject.problem.sizes.d + i % width];
    engine.arithmetic.store(out);
  }
  return out;
}

Vector swap_axes(const Vector& values, Index rows, Index columns, Index run) {
  if (rows == 1 || columns == 1) return values;
  Vector result(values.size());
  for (Index block = 0; block < std::ssize(values); block += rows * columns * run) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) {
        for (Index k = 0; k < run; ++k)
          result[block + (j * rows + i) * run + k] = values[block + (i * columns + j) * run + k];
      }
    }
  }
  return result;
}

Vector repeat_runs(const Vector& values, Index run, Index times) {
  Vector result;
  result.reserve(values.size() * times);
  for (auto first = values.begin(); first != values.end(); first += run) {
    for (Index i = 0; i < times; ++i) result.insert(result.end(), first, first + run);
  }
  return result;
}

}  // namespace mambacheck::diagnosis

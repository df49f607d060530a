// Conventions that every profile has, and the pieces of a model that follow them.
#pragma once

#include "properties/diagnosis/variants.hpp"

namespace mambacheck::diagnosis {

using Vector = std::vector<double>;

// The step size of a layer, from its projection and its bias, which repeats along it.
enum class Step : std::uint8_t { usual, bias_outside, no_bias, bias_twice, exp, clamped, floored };
void offer_step(Conventions& conventions);
Vector step_sizes(Vector projected, const Vector& bias, const Choice& choice, Engine engine);

enum class Gate : std::uint8_t { silu, none, sigmoid, gelu, relu, identity };
void offer_gate(Conventions& conventions);
void gate(Vector& values, const Vector& arguments, const Choice& choice, Engine engine);

// Values are [outer, across, between, run], and each norm is over `across` and `run`.
struct NormAxes {
  Index run, between = 1, across = 1;
};
enum class NormKind : std::uint8_t { rms, centred, l2, eps_outside };
// The norm without its weight.
void normalise(Vector& values, NormAxes axes, NormKind kind, double eps, Engine engine);

// Each norm has an enum of its own for its eps. Option 0 is the case's, and option i is kEps[i].
inline constexpr std::array<double, 8> kEps = {0, 1e-5, 1e-6, 1e-8, 0x1p-23, 1e-12, 1e-4, 1e-3};
void offer_eps(Conventions& conventions, std::size_t slot, std::string_view norm, double own);
template <class Enum>
double eps_of(const Choice& choice, double own) {
  return choice.is(Enum{}) ? own : kEps.at(static_cast<std::size_t>(choice.get<Enum>()));
}

// From y [tokens, depth] to "out", by out_proj, with a residual if that is the choice.
enum class Residual : std::uint8_t { none, added };
void offer_residual(Conventions& conventions);
Vector project_out(Vector y, Index depth, const Subject& subject, const Choice& choice,
                   Engine engine);

// In any order, so only for sketches.
inline double inner_product(const double* a, const double* b, Index size) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

// Blocks of [rows, columns, run] as [columns, rows, run].
Vector swap_axes(const Vector& values, Index rows, Index columns, Index run = 1);
// Each run of values, so many times in a row.
Vector repeat_runs(const Vector& values, Index run, Index times);

}  // namespace mambacheck::diagnosis

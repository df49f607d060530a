#include "reference/budget/noise.hpp"

#include <algorithm>
#include <numbers>

#include "core/hash.hpp"
#include "reference/budget/noisy_scan.hpp"
#include "reference/numbers/vectorised.hpp"

namespace mambacheck::reference {
namespace {

constexpr double kTurnTerms = 256;           // a sine and a cosine cost 16 roundoffs
constexpr double kSmallestNoise = 0x1p-500;  // products of smaller ones would be slow subnormals

// From -1 to 1. It is a 32-bit hash, as vectors multiply those quickly.
double draw(std::uint32_t index, std::uint64_t key) {
  std::uint32_t x = index * 0x9e3779b1U + static_cast<std::uint32_t>(key);
  x = (x ^ (x >> 16)) * 0x85ebca6bU + static_cast<std::uint32_t>(key >> 32);
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return static_cast<std::int32_t>(x ^ (x >> 16)) * 0x1p-31;
}

// The sign, the exponent and six more bits: earlier noise seldom moves a value out of its cell.
std::uint32_t cell_of(double value) { return std::bit_cast<std::uint64_t>(value) >> 46; }

Noise::Units units_of(const Contract& c) {
  const double m = Noise::magnification(c);
  const double wide_underflow =
      std::max(std::ldexp(1.0, info(c.wide).min_exponent), kSmallestNoise);
  return {.operand = m * c.operand_roundoff,
          .accumulator = m * c.accumulator_roundoff(),
          .narrow = m * unit_roundoff(c.narrow),
          .underflow = std::max(c.underflow, kSmallestNoise),
          .wide_underflow = wide_underflow,
          .phase_error = m * c.phase_error,
          .angle_error = m * c.angle_error,
          .phase = m * c.phase_roundoff,
          .state = m * c.state_roundoff};
}

}  // namespace

Noise::Noise(const Contract& contract, Draws draws, Index run)
    : contract_(contract),
      u_(units_of(contract)),
      draws_(draws),
      seed_(combine(static_cast<std::uint64_t>(draws), run)) {}

// Underflow is not symmetric: what is too small is lost. So the smallest values are flushed first.
template <class Amplitude>
void Noise::add(Values values, double flush_below, Amplitude amplitude) {
  const bool by_value = draws_ == Draws::by_value;
  const std::uint64_t key = by_value ? seed_ : combine(seed_, calls_++);
  vectorised([=, data = values.data(), size = values.size()] {
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) {
      const double value = data[i];
      const double noise = draw(by_value ? cell_of(value) : i, key) * amplitude(i, value);
      data[i] = (std::abs(value) < flush_below ? 0 : value) + noise;
    }
  });
}

void Noise::perturb(Values values, double relative, double absolute) {
  add(values, std::min(absolute, u_.underflow),
      [=](std::size_t, double value) { return std::abs(value) * relative + absolute; });
}

void Noise::shift(Values values, std::span<const double> sizes, double unit) {
  if (unit == 0) return;
  add(values, 0,
      [unit, size = sizes.data()](std::size_t i, double) { return std::abs(size[i]) * unit; });
}

void Noise::add_to_sum(Values terms, std::span<const double> sizes, double unit) {
  const double real_unit = unit / magnification(contract_);
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (std::abs(terms[i]) < sizes[i] * real_unit) terms[i] *= 1 - magnification(contract_);
  }
  shift(terms, sizes, unit);
}

void Noise::perturb_if_wider(Values values, double roundoff) {
  const int dropped_bits = std::ilogb(roundoff / magnification(contract_)) + 53;
  const std::uint64_t mask = (std::uint64_t{1} << dropped_bits) - 1;
  std::uint64_t all_bits = 0;
  for (const double value : values) all_bits |= std::bit_cast<std::uint64_t>(value);
  if ((all_bits & mask) == 0) return;
  // The error of a given value is known, and adds up where values are alike. Most runs take it as
  // it is; the rest stand for kernels that keep this tensor wide and narrow another.
  if (systematic_draw() > -0.5) {
    for (double& value : values)
      value = std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) + mask / 2) & ~mask);
    return perturb(values, 0, u_.underflow);
  }
  add(values, 0, [=, underflow = u_.underflow](std::size_t, double value) {
    return (std::bit_cast<std::uint64_t>(value) & mask) != 0
               ? std::abs(value) * roundoff + underflow
               : 0;
  });
}

void Noise::scale_pairs(Values values, Index pairs, Index width, double relative,
                        double turned_extra, double absolute) {
  sizes_.resize(values.size());
  const Index turned = 2 * pairs * width;
  vectorised([=, data = values.data(), size = std::ssize(values), sizes = sizes_.data()] {
    // Nearly the modulus over sqrt(2), without a square that could overflow.
    const auto of_pair = [=](double a, double b) {
      a = std::abs(a), b = std::abs(b);
      return (0.7 * std::max(a, b) + 0.3 * std::min(a, b)) * (relative + turned_extra) + absolute;
    };
    if (width == 1) {
      for (Index i = 0; i < turned; i += 2) sizes[i] = sizes[i + 1] = of_pair(data[i], data[i + 1]);
    }
    for (Index row = 0; width > 1 && row < turned; row += 2 * width) {
      for (Index i = row; i < row + width; ++i)
        sizes[i] = sizes[i + width] = of_pair(data[i], data[i + width]);
    }
    for (Index i = turned; i < size; ++i) sizes[i] = std::abs(data[i]) * relative + absolute;
  });
  add(values, absolute, [sizes = sizes_.data()](std::size_t i, double) { return sizes[i]; });
}

double Noise::systematic_draw() { return draw(0, combine(seed_, calls_++)); }

Solution<double> Noise::solve(const Recurrence<double>& recurrence) {
  return noisy_scan(recurrence, *this);
}

Solution<double> Noise::solve_diagonal(const DiagonalRecurrence<double>& recurrence) {
  return noisy_diagonal_scan(recurrence, *this);
}

void Noise::cast(Values values) { perturb_if_wider(values, u_.narrow); }

void Noise::narrow_operand(Values values) { perturb_if_wider(values, u_.operand); }

void Noise::store(Values values, Index terms) {
  perturb(values, u_.operand + std::sqrt(terms) * u_.accumulator, u_.underflow);
}

void Noise::store_pairs(Values values, Index pairs, Index width, Index terms) {
  scale_pairs(values, pairs, width, u_.operand + std::sqrt(terms) * u_.accumulator,
              (std::sqrt(terms + kTurnTerms) - std::sqrt(terms)) * u_.accumulator, u_.underflow);
}

void Noise::accumulate(Values values, Index terms) {
  perturb(values, std::sqrt(terms) * u_.accumulator, u_.underflow);
}

// As z (1 + tanh(z/2)) / 2, perhaps with a fast tanh.
void Noise::after_silu(Values gates, std::span<const double> arguments) {
  shift(gates, arguments, u_.angle_error / 2 + u_.accumulator);
}

// As log(1 + exp(x)), and as x itself above 20. PyTorch does that even in f64, where it shows.
void Noise::after_softplus(Values steps) {
  for (double& step : steps) {
    if (step > 20) step -= magnification(contract_) * Math<double>::exp(-step);
  }
  perturb(steps, 0, u_.accumulator);
}

// As 2 sigmoid(2x) - 1, where an exponential, a sum and a quotient each round near 1.
void Noise::after_tanh(Values times_pi) {
  perturb(times_pi, 0, 3 * std::numbers::pi * u_.accumulator);
}

// As (1 + tanh(x/2)) / 2, or as 1 less the sigmoid of -x.
void Noise::after_sigmoid(Values lam) {
  perturb(lam, std::sqrt(kFunctionTerms) * u_.accumulator, u_.angle_error / 2 + u_.accumulator);
}

}  // namespace mambacheck::reference

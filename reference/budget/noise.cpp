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

// A 32-bit hash, as vectors multiply those quickly.
std::int32_t hash(std::uint32_t index, std::uint64_t key) {
  std::uint32_t x = index * 0x9e3779b1U + static_cast<std::uint32_t>(key);
  x = (x ^ (x >> 16)) * 0x85ebca6bU + static_cast<std::uint32_t>(key >> 32);
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return static_cast<std::int32_t>(x ^ (x >> 16));
}

// From -1 to 1.
double draw(std::int32_t hashed) { return hashed * 0x1p-31; }

// The sign, the exponent and six more bits: earlier noise seldom moves a value out of its cell.
std::uint32_t cell_of(double value) { return std::bit_cast<std::uint64_t>(value) >> 46; }

// Amplitudes of noise, from a value's index and the value.
struct Proportional {
  double relative, absolute;
  double operator()(std::size_t /*i*/, double value) const {
    return std::abs(value) * relative + absolute;
  }
};

struct Listed {
  const double* sizes;
  double unit;
  double operator()(std::size_t i, double /*value*/) const { return std::abs(sizes[i]) * unit; }
};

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
      seed_(combine(static_cast<std::uint64_t>(draws), run)),
      exponential_bias_(u_.accumulator / 2 * draw(hash(1, seed_))) {}

std::uint64_t Noise::next_key() {
  return draws_ == Draws::by_value ? seed_ : combine(seed_, calls_++);
}

// Underflow is not symmetric: what is too small is lost. So the smallest values are flushed first.
template <class Amplitude>
void Noise::add(Values values, double flush_below, Amplitude amplitude, std::uint64_t key,
                std::size_t begin) const {
  vectorised([=, by_value = draws_ == Draws::by_value, data = values.data(), end = values.size()] {
    // Hashed apart: one long chain of operations would leave the processor waiting.
    constexpr std::size_t kBlock = 256;
    std::int32_t hashes[kBlock];
    for (std::size_t first = begin; first < end; first += kBlock) {
      const auto count = static_cast<int>(std::min(kBlock, end - first));
      double* block = data + first;
      if (by_value) {
        for (int i = 0; i < count; ++i) hashes[i] = hash(cell_of(block[i]), key);
      } else {
        for (int i = 0; i < count; ++i)
          hashes[i] = hash(static_cast<std::uint32_t>(first) + i, key);
      }
#pragma omp simd
      for (int i = 0; i < count; ++i) {
        const double value = block[i], noise = draw(hashes[i]) * amplitude(first + i, value);
        block[i] = (std::abs(value) < flush_below ? 0 : value) + noise;
      }
    }
  });
}

void Noise::perturb(Values values, double relative, double absolute) {
  add(values, std::min(absolute, u_.underflow), Proportional{relative, absolute}, next_key());
}

void Noise::shift(Values values, std::span<const double> sizes, double unit) {
  if (unit != 0) add(values, 0, Listed{sizes.data(), unit}, next_key());
}

void Noise::shift_by_underflow(Values values, double largest,
                               const std::function<std::vector<double>()>& sizes) {
  Index within_reach = 0;
  vectorised([&within_reach, values, reach = largest * u_.underflow * 0x1p56] {
    Index count = 0;
    for (const double value : values) count += std::abs(value) > reach ? 0 : 1;
    within_reach = count;
  });
  if (within_reach > 0) return shift(values, sizes(), u_.underflow);
  next_key();  // later draws stay the same
}

void Noise::add_to_sum(Values terms, std::span<const double> sizes, double unit) {
  const double real_unit = unit / magnification(contract_);
  vectorised([=, lost = 1 - magnification(contract_)] {
#pragma omp simd
    for (std::size_t i = 0; i < terms.size(); ++i)
      terms[i] *= std::abs(terms[i]) < sizes[i] * real_unit ? lost : 1;
  });
  shift(terms, sizes, unit);
}

void Noise::perturb_if_wider(Values values, double roundoff) {
  const int dropped_bits = std::ilogb(roundoff / magnification(contract_)) + 53;
  const std::uint64_t mask = (std::uint64_t{1} << dropped_bits) - 1;
  std::uint64_t all_bits = 0;
  vectorised([&all_bits, values] {
    std::uint64_t bits = 0;
    for (const double value : values) bits |= std::bit_cast<std::uint64_t>(value);
    all_bits = bits;
  });
  if ((all_bits & mask) == 0) return;
  // The error of a given value is known, and adds up where values are alike. Most runs take it as
  // it is; the rest stand for kernels that keep this tensor wide and narrow another.
  if (systematic_draw() > -0.5) {
    for (double& value : values)
      value = std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) + mask / 2) & ~mask);
    return perturb(values, 0, u_.underflow);
  }
  const auto amplitude = [=, underflow = u_.underflow](std::size_t, double value) {
    return (std::bit_cast<std::uint64_t>(value) & mask) != 0
               ? std::abs(value) * roundoff + underflow
               : 0;
  };
  add(values, 0, amplitude, next_key());
}

void Noise::scale_pairs(Values values, Index pairs, Index width, double relative,
                        double turned_extra, double absolute) {
  const Index turned = 2 * pairs * width;
  if (std::ssize(sizes_) < turned) sizes_.resize(turned);
  vectorised([=, data = values.data(), sizes = sizes_.data()] {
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
  });
  const std::uint64_t key = next_key();
  add(values.first(turned), absolute, Listed{sizes_.data(), 1}, key);
  add(values, absolute, Proportional{relative, absolute}, key, turned);
}

double Noise::systematic_draw() { return draw(hash(0, combine(seed_, calls_++))); }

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

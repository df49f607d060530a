#include "reference/budget/perturbation.hpp"

#include <array>

#include "reference/budget/noisy_adjoint.hpp"
#include "reference/budget/sizes.hpp"
#include "reference/memory.hpp"
#include "reference/numbers/vectorised.hpp"

namespace mambacheck::reference {
namespace {

// With 8 runs the estimate of sigma is rough enough to fail correct kernels; with 32 it is not.
constexpr Index kRuns = 32;
constexpr Index kElementsATask = 1024;

// The leading 16 bits of a double: its whole range, to 3%. That is plenty for a spread.
std::uint16_t compress(double deviation) {
  const double finite = std::isfinite(deviation) ? deviation : kInfinity;
  return (std::bit_cast<std::uint64_t>(finite) + (std::uint64_t{1} << 47)) >> 48;
}

double expand(std::uint16_t bits) { return std::bit_cast<double>(std::uint64_t{bits} << 48); }

using Deviations = std::vector<std::vector<std::uint16_t>>;  // [run][element]

// Raises the sigmas of some elements to the root mean squares of their deviations.
void raise_sigmas(const Deviations& deviations, Index first, Index count, double* sigma) {
  vectorised([&deviations, first, count, sigma] {
    std::array<double, kElementsATask> largest, scale, sum;
    for (Index i = 0; i < count; ++i) largest[i] = sum[i] = 0;
    for (const auto& run : deviations) {
      for (Index i = 0; i < count; ++i)
        largest[i] = std::max(largest[i], std::abs(expand(run[first + i])));
    }
    for (Index i = 0; i < count; ++i) scale[i] = 1 / largest[i];
    for (const auto& run : deviations) {
      for (Index i = 0; i < count; ++i) {
        const double scaled = expand(run[first + i]) * scale[i];
        sum[i] += scaled * scaled;
      }
    }
    for (Index i = 0; i < count; ++i) {
      const bool extreme = largest[i] < 0x1p-1000 || largest[i] == kInfinity;
      sigma[i] = std::max(sigma[i], extreme ? largest[i] : largest[i] * std::sqrt(sum[i] / kRuns));
    }
  });
}

std::map<std::string, Deviations> deviations_of(const Program& program, const Layout& layout,
                                                const Contract& contract, const Truth& truth,
                                                Draws draws, Progress& progress) {
  std::map<std::string, Deviations> all;
  for (const auto& item : truth) all[item.first].resize(kRuns);
  const double shrink = 1 / Noise::magnification(contract);
  parallel_for(kRuns, [&](Index run) {
    Noise noise(contract, draws, run);
    const Fields<double> results = program(noise);
    for (const TensorSpec& spec : layout) {
      if (!truth.contains(spec.name)) continue;
      const std::vector<double>& noisy = results.at(spec.name);
      const std::vector<DoubleDouble>& exact = truth.at(spec.name);
      std::vector<std::uint16_t>& deviations = all.at(spec.name)[run];
      deviations.resize(noisy.size());
      if (spec.quantity == Quantity::state_angle) {
        for (std::size_t i = 0; i < noisy.size(); ++i)
          deviations[i] = compress(shrink * Math<double>::wrap(noisy[i] - exact[i].hi));
        continue;
      }
      vectorised([shrink, from = std::span(noisy), exact = exact.data(), to = deviations.data()] {
        for (std::size_t i = 0; i < from.size(); ++i)
          to[i] = compress(shrink * (from[i] - exact[i].hi));
      });
    }
    progress.advance();
  });
  return all;
}

double gain_spread(const std::vector<DoubleDouble>& truth, const std::vector<double>& sigma,
                   const Deviations& deviations, const Contract& contract) {
  std::vector<double> weights(truth.size());
  double total = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const double deviation = gain_deviation(truth[i].hi, sigma[i], contract);
    if (!std::isfinite(deviation)) continue;
    const double ratio = truth[i].hi / deviation;
    weights[i] = ratio / deviation;
    total += ratio * ratio;
  }
  if (total == 0) return 0;
  std::vector<double> gains(kRuns);
  constexpr Index kTogether = 4;  // one sum alone would wait for each of its additions
  parallel_for(kRuns / kTogether, [&](Index task) {
    const auto* runs = &deviations[task * kTogether];
    std::array<double, kTogether> sums = {};
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      for (Index run = 0; run < kTogether; ++run) sums[run] += weights[i] * expand(runs[run][i]);
    }
    for (Index run = 0; run < kTogether; ++run) gains[task * kTogether + run] = sums[run] / total;
  });
  double sum = 0;
  for (const double gain : gains) sum += gain * gain;
  return std::sqrt(sum / kRuns);
}

}  // namespace

double perturbation_bytes(const Case& problem) {
  const double for_each_result = 2.0 * kRuns + 48 + 16.0 * std::min<Index>(thread_count(), kRuns);
  return 8 * input_count(problem) + for_each_result * result_count(problem);
}

double gain_deviation(double truth, double sigma, const Contract& contract) {
  return sigma + std::abs(truth) * unit_roundoff(contract.narrow) / 2 +
         std::max(contract.underflow, 0x1p-500);
}

std::map<std::string, Spread, std::less<>> perturbation_spreads(const Case& problem,
                                                                const Contract& contract,
                                                                const Truth& truth,
                                                                bool repetitive) {
  const Fields<double> inputs = to_fields<double>(problem.inputs);
  const Program program = [&](Noise& noise) {
    return problem.sizes.gradients ? noisy_backward(problem, inputs, noise)
                                   : Rung<double>::evaluate(problem, inputs, noise);
  };
  return perturbation_spreads(program, problem.layout(), contract, truth, repetitive);
}

std::map<std::string, Spread, std::less<>> perturbation_spreads(const Program& program,
                                                                const Layout& layout,
                                                                const Contract& contract,
                                                                const Truth& truth,
                                                                bool repetitive) {
  std::vector<Draws> kinds = {Draws::independent};
  if (repetitive) kinds.push_back(Draws::by_value);
  Progress progress("budget", kRuns * std::ssize(kinds));
  std::vector<std::map<std::string, Deviations>> families;
  families.reserve(kinds.size());
  for (const Draws draws : kinds)
    families.push_back(deviations_of(program, layout, contract, truth, draws, progress));

  std::map<std::string, Spread, std::less<>> spreads;
  for (const auto& [name, values] : truth) {
    Spread& spread = spreads[name];
    const Index size = std::ssize(values);
    spread.sigma.resize(size);
    for (const auto& family : families) {
      const Deviations& deviations = family.at(name);
      parallel_for((size + kElementsATask - 1) / kElementsATask, [&](Index task) {
        const Index first = task * kElementsATask;
        raise_sigmas(deviations, first, std::min(kElementsATask, size - first),
                     &spread.sigma[first]);
      });
    }
    for (const auto& family : families) {
      spread.gain =
          std::max(spread.gain, gain_spread(values, spread.sigma, family.at(name), contract));
    }
  }
  return spreads;
}

}  // namespace mambacheck::reference

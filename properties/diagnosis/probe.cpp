#include "properties/diagnosis/probe.hpp"

#include <algorithm>
#include <cmath>

#include "reference/budget/noise.hpp"

namespace mambacheck::diagnosis {

using reference::Fields;

Probe::Probe(Subject subject, const Variants& variants, const Contract& contract)
    : subject_(std::move(subject)),
      variants_(variants),
      contract_(contract),
      model_(variants.bind(subject_, {exact_arithmetic(), subject_.results.size() == 1})),
      got_(reference::to_fields<double>(subject_.results)) {
  for (const TensorSpec& spec : subject_.layout) {
    const Index size = element_count(spec.shape()), width = spec.axes.back().size;
    if (size == 0) continue;
    // Where time is the last axis, a row is still one token.
    const bool time_last = spec.axes.back().label == "T";
    const Index batch = size / spec.axes[0].size;
    Compared tensor{spec.name, spec.quantity == Quantity::state_angle, 0, {}};
    for (Index i = 0; i < size; ++i)
      tensor.row_of.push_back(time_last ? i / batch * width + i % width : i / width);
    tensor.rows = tensor.row_of.back() + 1;
    compared_.push_back(std::move(tensor));
  }
}

Loss Probe::distance(const Fields<double>& a, const Fields<double>& b) const {
  const double floor = contract_.operand_roundoff * contract_.operand_roundoff / 16;
  const auto logarithm = [=](double error, double size) {
    const double share = error == 0 ? 0 : error / size;
    return std::log((share < 2 ? share : 2) + floor);  // a NaN counts as 2
  };
  struct Sums {
    double first = 0, second = 0, error = 0, error_along_second = 0;
  };
  Loss total{0, 0};
  for (const Compared& tensor : compared_) {
    const std::vector<double>& first = a.at(tensor.name);
    const std::vector<double>& second = b.at(tensor.name);
    std::vector<Sums> rows(tensor.rows);
    for (std::size_t i = 0; i < first.size(); ++i) {
      const double gap = first[i] - second[i];
      const double error = tensor.angle ? reference::Math<double>::wrap(gap) : gap;
      Sums& row = rows[tensor.row_of[i]];
      row.first += tensor.angle ? 3 : first[i] * first[i], row.second += second[i] * second[i];
      row.error += error * error, row.error_along_second += error * second[i];
    }
    const double weight = 1.0 / (tensor.rows * std::ssize(compared_));
    for (const Sums& row : rows) {
      const double across =
          row.error -
          (row.second > 0 ? row.error_along_second / row.second * row.error_along_second : 0);
      total.plain += weight * logarithm(row.error, row.first + row.second);
      // The subtraction leaves nothing reliable below the second term.
      total.of_direction += weight * logarithm(std::max(across, 0x1p-40 * row.error), row.first);
    }
  }
  return total;
}

Index Probe::measure(std::span<const Choice> choices) {
  std::vector<std::pair<const Choice, Loss>*> fresh;
  for (const Choice& choice : choices) {
    const auto [entry, is_new] = losses_.try_emplace(choice);
    if (is_new) fresh.push_back(&*entry);
  }
  if (fresh.empty()) return 0;
  parallel_for(std::ssize(fresh),
               [&](Index i) { fresh[i]->second = distance(model_(fresh[i]->first), got_); });
  return std::ssize(fresh);
}

double Probe::loss(const Choice& choice) {
  measure({&choice, 1});
  return losses_.at(choice).plain;
}

double Probe::promise(const Choice& choice) {
  const double plain = loss(choice);
  return (plain + losses_.at(choice).of_direction) / 2;
}

bool Probe::fits(const Choice& choice) {
  // Rounding is never this far off, and the noisy runs are dear.
  if (loss(choice) > 2 * std::log(std::min(0x1p16 * contract_.operand_roundoff, 0.3))) return false;
  const auto [entry, is_new] = fits_.try_emplace(choice);
  if (!is_new) return entry->second;
  const Fields<double> exact = model_(choice);
  std::array<double, 2> losses = {};
  parallel_for(std::ssize(losses), [&](Index run) {
    reference::Noise noise(contract_, reference::Draws::independent, run);
    Fields<double> noisy = variants_.bind(subject_, {noise})(choice);
    for (const auto& [name, stored] : subject_.results) {
      for (double& value : noisy.at(name)) value = round_to(stored.type(), value);
    }
    losses.at(run) = distance(noisy, exact).plain;
  });
  return entry->second = loss(choice) < (losses[0] + losses[1]) / 2 + significance();
}

double Probe::significance() const { return 0.015 + 2.0 / compared_[0].rows; }

double sketch_cost(const Sizes& s, Index tokens) {
  const double width = s.R * (s.N + s.P), span = std::min<Index>(tokens, 64);
  const double state = s.resumed || tokens > 64 ? s.N * s.P * (6.0 + tokens * s.R) : 0;
  return s.H * (2 + tokens * width * (0.012 + 0.0002 * span * s.R) + 0.0006 * state);
}

}  // namespace mambacheck::diagnosis

#include "fuzz/mutants/edits.hpp"

#include <algorithm>

#include "reference/layers.hpp"

namespace mambacheck::edits {
namespace {

void edit(Tensors& tensors, const TensorSpec& spec, const Change& change) {
  const auto found = tensors.find(spec.name);
  if (found == tensors.end()) return;
  const Tensor old = found->second;
  found->second = transformed(old, [&](Index i, double value) {
    return change({spec, old, i, value});
  });
}

}  // namespace

double Element::moved_to(std::string_view axis, Index index) const {
  const auto which = spec.axis(axis);
  if (!which) return value;
  Index stride = 1;
  for (std::size_t i = *which + 1; i < spec.axes.size(); ++i) stride *= spec.axes[i].size;
  return tensor.at(flat + (index % spec.axes[*which].size - at(axis)) * stride);
}

void edit(Case& problem, Quantity quantity, const Change& change) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.quantity == quantity) edit(problem.inputs, spec, change);
  }
}

void edit(Case& problem, std::string_view name, const Change& change) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.name == name) edit(problem.inputs, spec, change);
  }
}

void edit(const Request& request, Tensors& results, Quantity quantity, const Change& change) {
  for (const TensorSpec& spec : request.problem.layout()) {
    if (spec.quantity == quantity) edit(results, spec, change);
  }
}

void edit(std::vector<double>& values, const std::function<double(double)>& change) {
  std::ranges::transform(values, values.begin(), change);
}

void scale(std::vector<double>& values, double factor) {
  for (double& each : values) each *= factor;
}

void edit_taps(Recurrence& r, const std::function<Taps(Index, Taps)>& change) {
  for (Index t = 0; t < r.T; ++t) {
    const auto [own, previous] = change(t, {r.lam[t] * r.dt[t], r.one_minus_lam[t] * r.dt[t]});
    r.dt[t] = own + previous;
    r.lam[t] = r.dt[t] > 0 ? own / r.dt[t] : 1;
    r.one_minus_lam[t] = 1 - r.lam[t];
  }
}

Solution in_chunks(const Recurrence& r, const CorrectScan& correct, Index tokens,
                   const std::function<void(Recurrence&, Index)>& at_edge) {
  Solution whole{{}, r.h, std::vector<double>(r.S)};
  std::vector<double> write = r.write;
  for (Index first = 0; first < r.T; first += tokens) {
    Recurrence part{std::min(tokens, r.T - first), r.R, r.N, r.P, r.S};
    for (const auto field :
         {&Recurrence::x, &Recurrence::B, &Recurrence::C, &Recurrence::dt, &Recurrence::adt,
          &Recurrence::lam, &Recurrence::one_minus_lam, &Recurrence::phi}) {
      const Index width = std::ssize(r.*field) / r.T;
      (part.*field)
          .assign((r.*field).begin() + first * width,
                  (r.*field).begin() + (first + part.T) * width);
    }
    part.h = whole.h, part.write = write, part.start_angle = r.start_angle;
    if (first > 0) at_edge(part, first);

    const Solution solved = correct(part);
    whole.y.insert(whole.y.end(), solved.y.begin(), solved.y.end());
    whole.h = solved.h;
    for (Index k = 0; k < r.S; ++k) whole.turn[k] += solved.turn[k];
    const Index last = (first + part.T - 1) * r.R;
    write = reference::outer_sum(&r.B[last * r.N], &r.x[last * r.P], r.R, r.N, r.P);
  }
  return whole;
}

void fill_token(const Recurrence& r, Solution& solution, Index token, double value) {
  std::fill_n(&solution.y[token * r.R * r.P], r.R * r.P, value);
}

}  // namespace mambacheck::edits

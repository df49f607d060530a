// The layer of mamba3-dense: an input norm, a projection for each operand, and a gate.
#pragma once

#include "reference/profiles/dense_scan.hpp"

namespace mambacheck::reference {

template <class Real>
Fields<Real> dense_layer(const Case& problem, const Fields<Real>& inputs,
                         Arithmetic<Real>& arithmetic) {
  using Vector = std::vector<Real>;
  const Sizes& s = problem.sizes;
  const Layers<Real> layers(arithmetic);
  const auto project = [&](const std::string& name, Vector from, Index depth) {
    Vector result = layers.linear(std::move(from), inputs.at(name + "_proj.weight"), depth);
    layers.add(result, inputs.at(name + "_proj.bias"), depth);
    return result;
  };

  Vector nu = inputs.at("input");
  arithmetic.cast(nu);
  layers.normalise(nu, inputs.at("norm.weight"), problem.eps);

  const Vector dt = layers.softplus_of(project("dt", nu, s.d));
  Vector adt = dt;
  layers.multiply(adt, mapped(inputs.at("A_log"),
                              [](const Real& log) -> Real { return -Math<Real>::exp(log); }));
  arithmetic.accumulate(adt, kFunctionTerms);

  // BCNorm: the norm, then the bias, which is stored [H,N,R].
  const auto keys = [&](const std::string& name) {
    Vector values = project(name, nu, s.d);
    layers.normalise(values, inputs.at(name + "_norm.weight"), problem.eps);
    const Rows<Real> bias{
        .data = inputs.at(name + "_bias").data(), .token = s.N * s.R, .rank = 1, .channel = s.R};
    layers.add(values, bias.gather({0, 0, s.H}, 0, s.R, s.N));
    return values;
  };
  const Vector B = keys("B"), C = keys("C");
  const Vector x = project("x", nu, s.d), lam = project("lam", nu, s.d),
               theta = project("theta", nu, s.d);

  arithmetic.show("normed", nu);
  arithmetic.show("B", B);
  arithmetic.show("C", C);

  const auto view = [&](const Vector& values, Index head, Index rank = 0, Index channel = 1) {
    return Rows<Real>{values.data(), s.T * s.H * head, s.H * head, head, rank, channel};
  };
  const DenseOperands<Real> operands{.x = view(x, s.P * s.R, 1, s.R),  // rank is the last axis
                                     .B = view(B, s.R * s.N, s.N),
                                     .C = view(C, s.R * s.N, s.N),
                                     .dt = view(dt, 1),
                                     .adt = view(adt, 1),
                                     .lam = view(lam, 1),
                                     .theta = view(theta, s.S),
                                     .lam_is_logit = true};

  Fields<Real> results = zero_results<Real>(problem);
  Vector y = DenseScan<Real>(problem, inputs, operands, arithmetic).run(results);
  arithmetic.store(y);
  layers.gate(y, project("in", nu, s.d));
  arithmetic.store(y);
  arithmetic.show("mixed", y);
  results["out"] = project("out", std::move(y), s.d * s.R);
  return results;
}

}  // namespace mambacheck::reference

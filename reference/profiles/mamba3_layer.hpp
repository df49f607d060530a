// The authors' layer around their scan.
#pragma once

#include "core/profiles/mamba3.hpp"
#include "reference/profiles/mamba3_scan.hpp"

namespace mambacheck::reference {

// How the projection a becomes the decay rate -A.
enum class DecayMap : std::uint8_t { heavy_tail, softplus };

template <class Real, DecayMap kDecay>
Fields<Real> mamba3_layer(const Case& problem, const Fields<Real>& inputs,
                          Arithmetic<Real>& arithmetic) {
  using Vector = std::vector<Real>;
  const Sizes& s = problem.sizes;
  const Layers<Real> layers(arithmetic);

  const Vector projected = layers.linear(inputs.at("input"), inputs.at("in_proj.weight"), s.d);
  std::map<Quantity, Vector> part;  // each [b*T, its width]
  const Rows<Real> all{.token = std::ssize(inputs.at("in_proj.weight")) / s.d, .channel = 1};
  for (const Block& block : mamba3_projection(s)) {
    Rows<Real> columns = all;
    columns.data = projected.data() + (projected.empty() ? 0 : block.first);
    part[block.quantity] = columns.gather({0, 0, s.b * s.T}, 0, 1, block.count);
  }

  using enum Quantity;
  layers.add(part[step], inputs.at("dt_bias"));
  part[step] = layers.softplus_of(std::move(part[step]));
  Vector adt;
  if constexpr (kDecay == DecayMap::softplus) {
    adt = layers.softplus_of(part[decay_logit]);
  } else {
    adt = mapped(part[decay_logit], [](const Real& a) { return heavy_tail(a); });
    arithmetic.store(adt);
    arithmetic.store(adt, kFunctionTerms);
  }
  const Real least_rate = Real(1) / 10000.0;
  for (std::size_t i = 0; i < adt.size(); ++i)
    adt[i] = -std::max(adt[i], least_rate) * part[step][i];
  arithmetic.store(adt);
  arithmetic.store(part[angle_logit]);
  layers.normalise(part[key], inputs.at("B_norm.weight"), problem.eps);
  layers.normalise(part[query], inputs.at("C_norm.weight"), problem.eps);
  arithmetic.show("projected", projected);
  arithmetic.show("B", part[key]);
  arithmetic.show("C", part[query]);

  const auto view = [&](const Vector& values, Index width, Index head, Index rank = 0) {
    return Rows<Real>{values.data(), s.T * width, width, head, rank, 1};
  };
  const auto parameter = [&, layout = problem.layout()](const char* name) {
    return rows_of(layout, inputs, name);
  };
  Mamba3Operands<Real> operands{.Q = view(part[query], s.R * s.G * s.N, s.N, s.G * s.N),
                                .K = view(part[key], s.R * s.G * s.N, s.N, s.G * s.N),
                                .V = view(part[value], s.H * s.P, s.P),
                                .Z = view(part[gate], s.H * s.P, s.P),
                                .ADT = view(adt, s.H, 1),
                                .DT = view(part[step], s.H, 1),
                                .Trap = view(part[mix_logit], s.H, 1),
                                .Angles = view(part[angle_logit], s.S, 0),
                                .Q_bias = parameter("C_bias"),
                                .K_bias = parameter("B_bias"),
                                .D = parameter("D"),
                                .MIMO_V = parameter("mimo_x"),
                                .MIMO_Z = parameter("mimo_z"),
                                .MIMO_Out = parameter("mimo_o")};
  if (s.output_norm) operands.norm = view(inputs.at("norm.weight"), 0, s.P);

  Fields<Real> results = zero_results<Real>(problem, "out");
  Vector y = Mamba3Scan<Real>(problem, inputs, operands, arithmetic).run(results);
  arithmetic.show("mixed", y);
  results["out"] = layers.linear(std::move(y), inputs.at("out_proj.weight"), s.H * s.P);
  return results;
}

}  // namespace mambacheck::reference

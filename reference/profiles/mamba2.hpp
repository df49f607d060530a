// Mamba-2. Its scan is the recurrence with lam = 1, one rank and no rotation.
#pragma once

#include "reference/channels.hpp"
#include "reference/profiles/mixer.hpp"

namespace mambacheck::reference {

// A unit is one head of one sequence.
template <class Real>
class Mamba2Scan {
 public:
  using Vector = std::vector<Real>;

  // From the tensors of a scan.
  static MixerOperands<Real> operands(const Mixer<Real>& mixer) {
    const auto get = [&](const char* name) { return mixer.optional(name); };
    return {get("x"), get("z"), get("dt"), get("B"), get("C"), get("dt_bias"), get("A"), get("D")};
  }

  // The operands are prepared ones.
  Mamba2Scan(const Case& problem, const Fields<Real>& inputs, const MixerOperands<Real>& operands,
             Arithmetic<Real>& arithmetic)
      : s_(problem.sizes),
        sequences_(problem.sequences()),
        inputs_(inputs),
        in_(operands),
        a_(arithmetic),
        channels_{s_.N, false} {}

  [[nodiscard]] Index units() const { return s_.sequences() * s_.H; }

  // Returns y [b*T, H*P], and puts the final state among the results.
  Vector run(Fields<Real>& results) const {
    Vector y(in_.x.size());
    compute_each<Real>(units(), [&](Index unit) {
      const Recurrence<Real> r = lower(unit);
      scatter(unit, r.T == 0 ? Solution<Real>{{}, r.h, {}} : a_.solve(r), y, results);
    });
    return y;
  }

  // The unit's part of a tensor that is laid out as dt.
  [[nodiscard]] Vector for_each_token(const Vector& all, Index unit) const {
    return part(all, unit, s_.H, 1);
  }

  [[nodiscard]] Recurrence<Real> lower(Index unit) const {
    Recurrence<Real> r{sequences_[unit / s_.H].length(), 1, channels_.padded(), s_.P, 0};
    r.x = part(in_.x, unit, s_.H, s_.P);
    r.B = channels_.arranged(part(in_.B, unit, s_.G, s_.N));
    r.C = channels_.arranged(part(in_.C, unit, s_.G, s_.N));
    r.dt = for_each_token(in_.step, unit);
    r.adt = mapped(r.dt, [A = in_.A[unit % s_.H]](const Real& dt) -> Real { return A * dt; });
    a_.store(r.adt);
    round_weighted_values(r);
    r.lam.assign(r.T, Real(1));
    r.one_minus_lam.resize(r.T);
    r.write.resize(r.N * r.P);
    r.h = r.write;
    if (s_.resumed) {
      const Vector state =
          submatrix(inputs_.at("initial_states"), s_.N, unit * s_.P, s_.P, 0, s_.N);
      r.h = transposed(channels_.arranged(state).data(), s_.P, r.N);
    }
    r.normalised = s_.output_norm;
    return r;
  }

  void scatter(Index unit, const Solution<Real>& solution, Vector& y, Fields<Real>& results) const {
    set_submatrix(y, s_.H * s_.P, first_token(unit), unit % s_.H * s_.P, solution.y, s_.P);
    set_submatrix(results.at("final_states"), s_.N, unit * s_.P, 0,
                  transposed(solution.h.data(), s_.N, s_.P), s_.N);
  }

 private:
  [[nodiscard]] Index first_token(Index unit) const {
    const Sequence& sequence = sequences_[unit / s_.H];
    return sequence.row * s_.T + sequence.begin;
  }

  // Of a tensor [b*T, groups, width], whose groups are blocks of heads.
  [[nodiscard]] Vector part(const Vector& all, Index unit, Index groups, Index width) const {
    return submatrix(all, groups * width, first_token(unit), sequences_[unit / s_.H].length(),
                     unit % s_.H / (s_.H / groups) * width, width);
  }

  // Many kernels put dt on x, where the recurrence has it on B. x takes on that product's error.
  void round_weighted_values(Recurrence<Real>& r) const {
    Vector exact = r.x;
    for (Index t = 0; t < r.T; ++t) {
      for (Index i = t * r.P; i < (t + 1) * r.P; ++i) exact[i] *= r.dt[t];
    }
    Vector rounded = exact;
    a_.store(rounded);
    for (Index t = 0; t < r.T; ++t) {
      if (!(Real(0x1p-100) < r.dt[t])) continue;
      const Real inverse = Real(1) / r.dt[t];
      for (Index i = t * r.P; i < (t + 1) * r.P; ++i) r.x[i] += (rounded[i] - exact[i]) * inverse;
    }
  }

  const Sizes& s_;
  std::vector<Sequence> sequences_;
  const Fields<Real>& inputs_;
  const MixerOperands<Real>& in_;
  Arithmetic<Real>& a_;
  Channels channels_;
};

template <class Real>
Fields<Real> mamba2_scan(const Case& problem, const Fields<Real>& inputs,
                         Arithmetic<Real>& arithmetic) {
  const Mixer<Real> mixer(problem, inputs, arithmetic);
  MixerOperands<Real> in = Mamba2Scan<Real>::operands(mixer);
  mixer.prepare(in);
  Fields<Real> results = zero_results<Real>(problem, "out");
  results["out"] =
      mixer.read_out(Mamba2Scan<Real>(problem, inputs, in, arithmetic).run(results), in);
  return results;
}

// What the layer gives its scan.
template <class Real>
MixerOperands<Real> mamba2_layer_operands(const Sizes& s, const Mixer<Real>& mixer,
                                          Fields<Real>& results) {
  const Index inner = s.H * s.P, keys = s.G * s.N;
  const std::vector<Real> projected = mixer.projected_input();
  const std::vector<Real> xBC = mixer.activated(
      mixer.convolution(mixer.columns(projected, inner, inner + 2 * keys), results));
  return {.x = mixer.columns(xBC, 0, inner),
          .z = mixer.columns(projected, 0, inner),
          .step = mixer.columns(projected, 2 * inner + 2 * keys, s.H),
          .B = mixer.columns(xBC, inner, keys),
          .C = mixer.columns(xBC, inner + keys, keys),
          .step_bias = mixer.optional("dt_bias"),
          .A = mixer.rates(),
          .D = mixer.optional("D")};
}

template <class Real>
Fields<Real> mamba2_layer(const Case& problem, const Fields<Real>& inputs,
                          Arithmetic<Real>& arithmetic) {
  const Sizes& s = problem.sizes;
  const Mixer<Real> mixer(problem, inputs, arithmetic);
  Fields<Real> results = zero_results<Real>(problem, "out");
  MixerOperands<Real> in = mamba2_layer_operands(s, mixer, results);
  mixer.prepare(in);
  std::vector<Real> y =
      mixer.read_out(Mamba2Scan<Real>(problem, inputs, in, arithmetic).run(results), in);
  arithmetic.store(y);
  Layers<Real>(arithmetic).normalise(y, inputs.at("norm.weight"), problem.eps, s.G);
  results["out"] = mixer.project("out_proj", std::move(y), s.H * s.P);
  return results;
}

}  // namespace mambacheck::reference

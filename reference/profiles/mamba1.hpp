// Mamba-1, on the diagonal recurrence. Its E channels are the sizes' H.
#pragma once

#include "reference/profiles/mixer.hpp"

namespace mambacheck::reference {

// Transposes each of the matrices [rows, columns] that lie one after another.
template <class Real>
std::vector<Real> each_transposed(std::vector<Real> all, Index rows, Index columns) {
  for (Index first = 0; first < std::ssize(all); first += rows * columns)
    std::ranges::move(transposed(&all[first], rows, columns), all.begin() + first);
  return all;
}

// A unit is a block of channels of one group, in one sequence.
template <class Real>
class Mamba1Scan {
 public:
  using Vector = std::vector<Real>;

  // From the tensors of a scan, which have their tokens last.
  static MixerOperands<Real> operands(const Sizes& s, const Mixer<Real>& mixer) {
    const auto by_token = [&](const char* name, Index width) {
      return each_transposed(mixer.optional(name), width, s.T);
    };
    return {by_token("u", s.H),       by_token("z", s.H),       by_token("delta", s.H),
            by_token("B", s.G * s.N), by_token("C", s.G * s.N), mixer.optional("delta_bias"),
            mixer.optional("A"),      mixer.optional("D")};
  }

  // The operands are prepared ones.
  Mamba1Scan(const Case& problem, const Fields<Real>& inputs, const MixerOperands<Real>& operands,
             Arithmetic<Real>& arithmetic)
      : s_(problem.sizes), inputs_(inputs), in_(operands), a_(arithmetic) {
    constexpr Index kChannelsAUnit = 64;
    const Index in_group = s_.H / s_.G;
    Index i = 0;
    for (const Sequence& sequence : problem.sequences()) {
      for (Index first = 0; first < s_.H; first += units_.back().channels) {
        units_.push_back({i, sequence.row * s_.T + sequence.begin, sequence.length(), first,
                          std::min(kChannelsAUnit, in_group - first % in_group)});
      }
      ++i;
    }
  }

  [[nodiscard]] Index units() const { return std::ssize(units_); }

  // Returns y [b*T, E], and puts the final state among the results.
  Vector run(Fields<Real>& results) const {
    Vector y(in_.x.size());
    compute_each<Real>(units(), [&](Index unit) {
      const DiagonalRecurrence<Real> r = lower(unit);
      scatter(unit, r.T == 0 ? Solution<Real>{{}, r.h, {}} : a_.solve_diagonal(r), y, results);
    });
    return y;
  }

  // The unit's part of a tensor that is laid out as dt.
  [[nodiscard]] Vector for_each_token(const Vector& all, Index unit) const {
    const Unit& u = units_[unit];
    return submatrix(all, s_.H, u.first_token, u.tokens, u.first_channel, u.channels);
  }

  [[nodiscard]] DiagonalRecurrence<Real> lower(Index unit) const {
    const Unit& u = units_[unit];
    const auto of_group = [&, group = u.first_channel / (s_.H / s_.G)](const Vector& all) {
      return submatrix(all, s_.G * s_.N, u.first_token, u.tokens, group * s_.N, s_.N);
    };
    const auto entries = [&](const Vector& all, Index sequence) {
      return transposed(&all[(sequence * s_.H + u.first_channel) * s_.N], u.channels, s_.N);
    };
    return {.T = u.tokens,
            .N = s_.N,
            .P = u.channels,
            .x = for_each_token(in_.x, unit),
            .dt = for_each_token(in_.step, unit),
            .B = of_group(in_.B),
            .C = of_group(in_.C),
            .A = entries(in_.A, 0),
            .h = s_.resumed ? entries(inputs_.at("initial_state"), u.sequence)
                            : Vector(s_.N * u.channels)};
  }

  void scatter(Index unit, const Solution<Real>& solution, Vector& y, Fields<Real>& results) const {
    const Unit& u = units_[unit];
    set_submatrix(y, s_.H, u.first_token, u.first_channel, solution.y, u.channels);
    set_submatrix(results.at("last_state"), s_.N, u.sequence * s_.H + u.first_channel, 0,
                  transposed(solution.h.data(), s_.N, u.channels), s_.N);
  }

 private:
  struct Unit {
    Index sequence, first_token, tokens, first_channel, channels;
  };

  const Sizes& s_;
  const Fields<Real>& inputs_;
  const MixerOperands<Real>& in_;
  Arithmetic<Real>& a_;
  std::vector<Unit> units_;
};

template <class Real>
Fields<Real> mamba1_scan(const Case& problem, const Fields<Real>& inputs,
                         Arithmetic<Real>& arithmetic) {
  const Sizes& s = problem.sizes;
  const Mixer<Real> mixer(problem, inputs, arithmetic);
  MixerOperands<Real> in = Mamba1Scan<Real>::operands(s, mixer);
  mixer.prepare(in);
  Fields<Real> results = zero_results<Real>(problem);
  results["out"] = each_transposed(
      mixer.read_out(Mamba1Scan<Real>(problem, inputs, in, arithmetic).run(results), in), s.T, s.H);
  return results;
}

template <class Real>
Fields<Real> mamba1_layer(const Case& problem, const Fields<Real>& inputs,
                          Arithmetic<Real>& arithmetic) {
  using Vector = std::vector<Real>;
  const Sizes& s = problem.sizes;
  const Mixer<Real> mixer(problem, inputs, arithmetic);
  const Layers<Real> layers(arithmetic);
  Fields<Real> results = zero_results<Real>(problem);

  const Vector xz = mixer.projected_input();
  const Vector x = mixer.activated(mixer.convolution(mixer.columns(xz, 0, s.H), results));
  const Vector selected = layers.linear(x, inputs.at("x_proj.weight"), s.H);
  MixerOperands<Real> in{.x = x,
                         .z = mixer.columns(xz, s.H, s.H),
                         .step = layers.linear(mixer.columns(selected, 0, s.step_rank),
                                               inputs.at("dt_proj.weight"), s.step_rank),
                         .B = mixer.columns(selected, s.step_rank, s.N),
                         .C = mixer.columns(selected, s.step_rank + s.N, s.N),
                         .step_bias = inputs.at("dt_proj.bias"),
                         .A = mixer.rates(),
                         .D = mixer.optional("D")};
  mixer.prepare(in);
  Vector y = mixer.read_out(Mamba1Scan<Real>(problem, inputs, in, arithmetic).run(results), in);
  arithmetic.cast(y);
  results["out"] = mixer.project("out_proj", std::move(y), s.H);
  return results;
}

}  // namespace mambacheck::reference

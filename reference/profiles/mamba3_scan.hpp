// The authors' scan, as a mapping onto the recurrence. Its states live in a turned frame.
#pragma once

#include "reference/channels.hpp"
#include "reference/fields.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {

template <class Real>
struct Mamba3Operands {
  Rows<Real> Q, K, V, Z, ADT, DT, Trap, Angles;
  Rows<Real> Q_bias, K_bias, D, MIMO_V, MIMO_Z, MIMO_Out;
  Rows<Real> norm = {};  // the layer's weight for a norm before the gate

  static Mamba3Operands of_scan(const Case& problem, const Fields<Real>& inputs) {
    const auto view = [&, layout = problem.layout()](const char* name) {
      return rows_of(layout, inputs, name);
    };
    return {view("Q"),  view("K"),      view("V"),      view("Z"),       view("ADT"),
            view("DT"), view("Trap"),   view("Angles"), view("Q_bias"),  view("K_bias"),
            view("D"),  view("MIMO_V"), view("MIMO_Z"), view("MIMO_Out")};
  }
};

// The final state of one head, with its channels as the recurrence has them.
template <class Real>
struct Mamba3State {
  std::vector<Real> angle, h, keys, value;  // [S], [N,P], [R,N], [P]

  void scatter(const Sizes& s, Index sequence, Index head, Fields<Real>& results) const {
    const Channels channels{s.N, s.mimo};
    const Index unit = sequence * s.H + head;
    std::ranges::copy(angle, results.at("Final_Angle_State").begin() + unit * s.S);
    std::ranges::copy(value, results.at("Final_V_State").begin() + unit * s.P);
    Real* state = &results.at("Final_SSM_State")[unit * s.P * s.N];
    Real* key_state = &results.at("Final_K_State")[(sequence * s.R * s.H + head) * s.N];
    for (Index n = 0; n < s.N; ++n) {
      const Index slot = channels.slot(n);
      for (Index p = 0; p < s.P; ++p) state[p * s.N + n] = h[slot * s.P + p];
      for (Index r = 0; r < s.R; ++r)
        key_state[r * s.H * s.N + n] = keys[r * channels.padded() + slot];
    }
  }
};

template <class Real>
class Mamba3Scan {
 public:
  using Vector = std::vector<Real>;

  Mamba3Scan(const Case& problem, const Fields<Real>& inputs, const Mamba3Operands<Real>& operands,
             Arithmetic<Real>& arithmetic)
      : problem_(problem),
        s_(problem.sizes),
        sequences_(problem.sequences()),
        inputs_(inputs),
        in_(operands),
        a_(arithmetic),
        layers_(arithmetic),
        channels_{s_.N, s_.mimo} {}

  // Returns out [b,T,H,P], and puts the final states among the results.
  Vector run(Fields<Real>& results) const {
    Vector out(s_.b * s_.T * s_.H * s_.P);
    compute_each<Real>(s_.sequences() * s_.H, [&](Index unit) {
      const Index i = unit / s_.H, head = unit % s_.H;
      const Sequence& sequence = sequences_[i];
      if (sequence.length() == 0) return initial_state(i, head).scatter(s_, i, head, results);
      const Recurrence<Real> r = lower(i, head);
      Solution<Real> solution = a_.solve(r);
      a_.show(sequence.row * s_.T + sequence.begin, head, r, solution);
      final_state(r, solution, sequence, head).scatter(s_, i, head, results);
      scatter(read_out(r, std::move(solution.y), sequence, head), sequence, head, out);
    });
    return out;
  }

  [[nodiscard]] Recurrence<Real> lower(Index i, Index head) const {
    const Sequence& sequence = sequences_[i];
    Recurrence<Real> r{sequence.length(), s_.R, channels_.padded(), s_.P, s_.S};
    const Index group = head / (s_.H / s_.G);
    const auto biased = [&](const Rows<Real>& rows, const Rows<Real>& bias) {
      Vector values = input(rows, sequence, group, s_.R, s_.N);
      layers_.add(values, bias.gather(kOnce, head, s_.R, s_.N));
      return channels_.arranged(std::move(values));
    };
    r.B = biased(in_.K, in_.K_bias);
    r.C = biased(in_.Q, in_.Q_bias);
    r.x = for_each_rank(input(in_.V, sequence, head, 1, s_.P), in_.MIMO_V, head);
    r.dt = in_.DT.gather(sequence, head, 1, 1);
    r.adt = in_.ADT.gather(sequence, head, 1, 1);
    layers_.set_mix(r, input(in_.Trap, sequence, head, 1, 1), [](Vector&) {});

    r.phi = mapped(input(in_.Angles, sequence, head, 1, s_.S),
                   [pi = Math<Real>::pi()](const Real& angle) -> Real {
                     return -pi * Math<Real>::tanh(angle);
                   });
    a_.accumulate(r.phi, kFunctionTerms);
    a_.after_tanh(r.phi);
    for (Index t = 0; t < r.T; ++t) {
      for (Index k = 0; k < s_.S; ++k) r.phi[t * s_.S + k] *= r.dt[t];
    }

    Mamba3State<Real> state = initial_state(i, head);
    r.write = outer_sum(state.keys.data(), for_each_rank(state.value, in_.MIMO_V, head).data(),
                        s_.R, r.N, s_.P);
    r.h = std::move(state.h);
    const Vector back = mapped(state.angle, [](const Real& angle) -> Real { return -angle; });
    turn_pairs(r.h.data(), back, s_.P);
    turn_pairs(r.write.data(), back, s_.P);
    r.start_angle = std::move(state.angle);
    r.normalised = s_.output_norm;
    r.projected = problem_.op == MC_LAYER;
    return r;
  }

  [[nodiscard]] Mamba3State<Real> initial_state(Index i, Index head) const {
    const Index padded = channels_.padded();
    if (!s_.resumed)
      return {Vector(s_.S), Vector(padded * s_.P), Vector(s_.R * padded), Vector(s_.P)};
    const auto block = [&](const char* name, Index size) {
      const auto first = inputs_.at(name).begin() + (i * s_.H + head) * size;
      return Vector(first, first + size);
    };
    const Rows<Real> keys{
        inputs_.at("Input_K_State").data(), s_.R * s_.H * s_.N, 0, s_.N, s_.H * s_.N, 1};
    Mamba3State<Real> state{
        block("Input_Angle_State", s_.S),
        transposed(channels_.arranged(block("Input_SSM_State", s_.P * s_.N)).data(), s_.P, padded),
        channels_.arranged(input(keys, {i, 0, 1}, head, s_.R, s_.N)), block("Input_V_State", s_.P)};
    a_.cast(state.value);
    return state;
  }

  // The gate's arguments, [T,R,P].
  [[nodiscard]] Vector gate_arguments(const Sequence& sequence, Index head) const {
    return for_each_rank(input(in_.Z, sequence, head, 1, s_.P), in_.MIMO_Z, head);
  }

  void scatter(const Vector& values, const Sequence& sequence, Index head, Vector& out) const {
    for (Index t = 0; t < sequence.length(); ++t) {
      const Index token = sequence.row * s_.T + sequence.begin + t;
      if (t + kTokensAhead < sequence.length())
        prefetch(&out[((token + kTokensAhead) * s_.H + head) * s_.P], s_.P);
      std::copy_n(&values[t * s_.P], s_.P, &out[(token * s_.H + head) * s_.P]);
    }
  }

 private:
  [[nodiscard]] Vector input(const Rows<Real>& rows, const Sequence& sequence, Index head,
                             Index ranks, Index channels) const {
    Vector values = rows.gather(sequence, head, ranks, channels);
    a_.cast(values);
    return values;
  }

  // From [T,P] to [T,R,P].
  [[nodiscard]] Vector for_each_rank(Vector values, const Rows<Real>& factors, Index head) const {
    if (!s_.mimo) return values;
    const Rows<Real> repeated{.data = values.data(), .token = s_.P, .channel = 1};
    Vector ranks = repeated.gather({0, 0, std::ssize(values) / s_.P}, 0, s_.R, s_.P);
    layers_.multiply(ranks, factors.gather(kOnce, head, s_.R, s_.P));
    return ranks;
  }

  [[nodiscard]] Vector read_out(const Recurrence<Real>& r, Vector y, const Sequence& sequence,
                                Index head) const {
    if (in_.D) {
      Vector skip = r.x;
      layers_.multiply(skip, Vector(s_.P, in_.D.gather(kOnce, head, 1, 1)[0]));
      add_each(y, skip);
    }
    a_.store(y);
    if (in_.norm) layers_.normalise(y, in_.norm.gather(kOnce, head, 1, s_.P), problem_.eps);
    if (in_.Z) layers_.gate(y, gate_arguments(sequence, head));
    if (!s_.mimo) return y;

    a_.store(y);
    layers_.multiply(y, in_.MIMO_Out.gather(kOnce, head, s_.R, s_.P));
    Vector sum(r.T * s_.P);
    for (Index rank = 0; rank < s_.R; ++rank) {
      for (Index t = 0; t < r.T; ++t) {
        for (Index p = 0; p < s_.P; ++p) sum[t * s_.P + p] += y[(t * s_.R + rank) * s_.P + p];
      }
      if (rank > 0) a_.store(sum);
    }
    return sum;
  }

  [[nodiscard]] Mamba3State<Real> final_state(const Recurrence<Real>& r,
                                              const Solution<Real>& solution,
                                              const Sequence& sequence, Index head) const {
    Mamba3State<Real> state{
        r.start_angle, solution.h, Vector(r.B.end() - r.R * r.N, r.B.end()),
        input(in_.V, {sequence.row, sequence.end - 1, sequence.end}, head, 1, s_.P)};
    const Real whole_turn = Math<Real>::pi() * 2.0;
    for (Index k = 0; k < s_.S; ++k) {
      Real& angle = state.angle[k];
      angle -= solution.turn[k];
      if (angle < Real(0) || whole_turn < angle) angle = Math<Real>::wrap(angle);
      if (angle < Real(0)) angle += whole_turn;
    }
    turn_pairs(state.h.data(), state.angle, s_.P);
    for (Index rank = 0; rank < s_.R; ++rank) {
      turn_pairs(&state.keys[rank * r.N], state.angle, 1);
      a_.store_pairs({&state.keys[rank * r.N], static_cast<std::size_t>(r.N)}, s_.S, 1, 0);
    }
    return state;
  }

  const Case& problem_;
  const Sizes& s_;
  std::vector<Sequence> sequences_;
  const Fields<Real>& inputs_;
  Mamba3Operands<Real> in_;
  Arithmetic<Real>& a_;
  Layers<Real> layers_;
  Channels channels_;
};

template <class Real>
Fields<Real> mamba3_scan(const Case& problem, const Fields<Real>& inputs,
                         Arithmetic<Real>& arithmetic) {
  Fields<Real> results = zero_results<Real>(problem, "out");
  results["out"] =
      Mamba3Scan<Real>(problem, inputs, Mamba3Operands<Real>::of_scan(problem, inputs), arithmetic)
          .run(results);
  return results;
}

}  // namespace mambacheck::reference

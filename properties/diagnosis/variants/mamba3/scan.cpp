#include "properties/diagnosis/variants/mamba3/scan.hpp"

#include "reference/layers.hpp"

namespace mambacheck::diagnosis::mamba3 {
namespace {

using reference::turn_pairs;
using Math = reference::Math<double>;

// Which channels turn, and by which angle.
struct Rotation {
  std::vector<Index> slots;    // of each channel, among the recurrence's adjacent pairs
  std::vector<Index> sources;  // for each pair that turns, the index of its angle
  Vector factors;              // and what that is multiplied by

  Rotation(const Sizes& s, bool dense, const Choice& choice) : slots(s.N, -1) {
    const auto share = choice.get<Share>();
    const Index half = s.N / 2;
    const bool all = share == Share::tiled || share == Share::stretched;
    const Index count = all ? half : share == Share::half ? s.S / 2 : s.S;
    const Index skipped = share == Share::last ? half - count : 0;
    const double sign = choice.is(Turn::none) ? 0 : dense == choice.is(Turn::usual) ? 1 : -1;
    for (Index k = 0; k < count; ++k) {
      const auto [first, distance] = choice.is(Pairs::adjacent)
                                         ? std::pair(2 * (skipped + k), Index{1})
                                     : choice.is(Pairs::halves) ? std::pair(skipped + k, half)
                                                                : std::pair(2 * skipped + k, count);
      slots[first] = 2 * k, slots[first + distance] = 2 * k + 1;
      sources.push_back(share == Share::stretched ? k * s.S / half : k % s.S);
      const bool rope = choice.is(AngleScale::dt_and_frequency);
      factors.push_back(rope ? sign * std::pow(1e-4, 1.0 * sources.back() / s.S) : sign);
    }
    Index next = 2 * count;
    for (Index& slot : slots) slot = slot < 0 ? next++ : slot;
  }
};

class Scan {
 public:
  Scan(const Operands& operands, const Subject& subject, const Choice& choice, Engine engine)
      : o_(operands),
        subject_(subject),
        s_(subject.problem.sizes),
        choice_(choice),
        engine_(engine),
        dense_(is_dense(subject.problem)),
        padded_(s_.N + s_.N % 2),
        rotation_(s_, dense_, choice) {
    if (s_.resumed && !dense_) {
      last_v_ = subject.inputs.at("Input_V_State");
      engine.arithmetic.cast(last_v_);
      last_x_ = values_for_ranks(last_v_, subject, choice, engine);
    }
  }

  Vector run(reference::Fields<double>& results) const {
    const std::vector<Sequence> sequences = subject_.problem.sequences();
    const Index width = s_.R * s_.P;
    Vector y(o_.x.size());
    reference::compute_each<double>(std::ssize(sequences) * s_.H, [&](Index unit) {
      const Sequence& sequence = sequences[unit / s_.H];
      const Index first = (sequence.row * s_.T + sequence.begin) * s_.H + unit % s_.H;
      if (sequence.length() == 0) return pass_on(unit, results);
      Recurrence r = lower(first, sequence.length(), unit);
      Solution solution = solve(engine_.sketch ? std::move(r) : Recurrence(r), choice_, engine_);
      for (Index t = 0; t < sequence.length(); ++t)
        std::copy_n(&solution.y[t * width], width, &y[(first + t * s_.H) * width]);
      // NOLINTNEXTLINE(bugprone-use-after-move): only a sketch moves it
      if (!engine_.sketch) finish(r, std::move(solution), first + (r.T - 1) * s_.H, unit, results);
    });
    return y;
  }

 private:
  // `first` counts heads of tokens.
  [[nodiscard]] Recurrence lower(Index first, Index tokens, Index unit) const {
    const auto take = [&](const Vector& values, Index width) {
      const reference::Rows<double> rows{&values[first * width], 0, s_.H * width, 0, 0, 1};
      return rows.gather({0, 0, tokens}, 0, 1, width);
    };
    Recurrence r{tokens, s_.R, padded_, s_.P, std::ssize(rotation_.sources)};
    r.x = take(o_.x, s_.R * s_.P);
    r.B = arranged(take(o_.B, s_.R * s_.N));
    r.C = arranged(take(o_.C, s_.R * s_.N));
    r.dt = take(o_.dt, 1), r.adt = take(o_.adt, 1);
    r.normalised = s_.output_norm;
    r.projected = s_.d > 0;
    if (choice_.is(Decay::late)) std::shift_right(r.adt.begin(), r.adt.end(), 1), r.adt[0] = 0;
    r.start_angle.resize(r.S);
    if (s_.resumed) resume(r, unit);
    set_angles(r, first);
    set_taps(r, take(o_.mix, 1));
    if (!choice_.is(Turned::both) || !o_.late_B.empty()) turn_unevenly(r, unit % s_.H);
    return r;
  }

  // From rows of N channels to the recurrence's.
  [[nodiscard]] Vector arranged(const Vector& rows) const {
    Vector result(rows.size() / s_.N * padded_);
    for (Index row = 0; row < std::ssize(rows) / s_.N; ++row) {
      for (Index n = 0; n < s_.N; ++n)
        result[row * padded_ + rotation_.slots[n]] = rows[row * s_.N + n];
    }
    return result;
  }

  void set_angles(Recurrence& r, Index first) const {
    const bool shared = o_.angle.size() != o_.dt.size() * s_.S;
    r.phi.resize(r.T * r.S);
    for (Index t = 0; t < r.T; ++t) {
      const Index row = shared ? first / s_.H + t : first + t * s_.H;
      const double dt = choice_.is(AngleScale::none) ? 1 : r.dt[t];
      for (Index k = 0; k < r.S; ++k)
        r.phi[t * r.S + k] =
            rotation_.factors[k] * o_.angle[row * s_.S + rotation_.sources[k]] * dt;
    }
    if (dense_ && subject_.problem.op == MC_LAYER) engine_.arithmetic.store(r.phi);
    if (choice_.is(AngleSum::inclusive)) return;
    const bool late = choice_.is(AngleSum::exclusive);
    for (Index i = r.T * r.S; i-- > 0;) {
      const double before = i >= r.S ? r.phi[i - r.S] : late ? 0 : -r.start_angle[i];
      r.phi[i] = late ? before : r.phi[i] - before;
    }
  }

  void set_taps(Recurrence& r, const Vector& given) const {
    const bool layer = subject_.problem.op == MC_LAYER;
    const auto squash = [&](const Vector& logits) {
      reference::Layers<double>(engine_.arithmetic).set_mix(r, logits, [&](Vector& lam) {
        if (dense_ && layer) engine_.arithmetic.store(lam);
      });
    };
    if (choice_.is(Mix::half) || choice_.is(Mix::no_sigmoid) || (dense_ && !layer)) {
      r.lam = choice_.is(Mix::half) ? Vector(r.T, 0.5) : given;
      for (const double lam : r.lam) r.one_minus_lam.push_back(1 - lam);
    } else {
      squash(given);
    }
    if (choice_.is(Mix::sigmoid_twice)) squash(Vector(r.lam));

    // The recurrence multiplies these two by dt, and the second by alpha.
    using enum Taps;
    const auto taps = choice_.get<Taps>();
    for (Index t = 0; t < r.T; ++t) {
      double &gamma = r.lam[t], &beta = r.one_minus_lam[t];
      if (taps == halved || taps == halved_undecayed) beta = gamma / 2, gamma = 1 - beta;
      if (taps == swapped || taps == swapped_undecayed) std::swap(gamma, beta);
      if (taps == euler) gamma = 1;
      if (taps == euler || taps == first_alone) beta = 0;
    }
    if (taps == without_dt) std::ranges::fill(r.dt, 1.0);
    for (Index t = r.T; t-- > 1 && !choice_.is(TapTime::current);) {
      const Index from = choice_.is(TapTime::previous_both) ? t - 1 : t;
      r.one_minus_lam[t] = r.dt[t] == 0 ? 0 : r.one_minus_lam[from] * r.dt[t - 1] / r.dt[t];
    }
    if (taps != undecayed && taps != halved_undecayed && taps != swapped_undecayed) return;
    for (Index t = 0; t < r.T; ++t) {
      constexpr double kAsGoodAsGone = -80;  // and 1/alpha stays finite
      r.adt[t] = std::max(r.adt[t], kAsGoodAsGone);
      r.one_minus_lam[t] *= Math::exp(-r.adt[t]);
    }
  }

  // In the turned frame, what a port leaves unturned is what was turned back beforehand.
  void turn_unevenly(Recurrence& r, Index head) const {
    const auto turned = choice_.get<Turned>();
    const auto adjust = [&](Vector& keys, double times, const Vector& biases) {
      const Index size = s_.R * s_.N;
      const Vector bias =
          biases.empty() ? biases : arranged({&biases[head * size], &biases[head * size] + size});
      Vector back(r.S), own(r.S);
      for (Index k = 0; k < r.S; ++k) back[k] = -r.start_angle[k];
      for (Index row = 0; row < r.T * r.R; ++row) {
        for (Index k = 0; row % r.R == 0 && k < r.S; ++k)
          back[k] += r.phi[row / r.R * r.S + k], own[k] = times * back[k];
        if (times != 0) turn_pairs(&keys[row * r.N], own, 1);
        if (bias.empty()) continue;
        Vector term(&bias[row % r.R * r.N], &bias[row % r.R * r.N] + r.N);
        turn_pairs(term.data(), back, 1);
        for (Index n = 0; n < r.N; ++n) keys[row * r.N + n] += term[n];
      }
      engine_.arithmetic.store(keys);
    };
    adjust(r.B, turned == Turned::queries ? 1 : 0, o_.late_B);
    adjust(r.C, turned == Turned::keys ? 1 : turned == Turned::opposite ? 2 : 0, o_.late_C);
  }

  // Calls visit(index in a stored state, index in the recurrence's) for each element of one head.
  template <class Visit>
  void each_of_state(Index unit, Visit visit) const {
    const bool n_first = dense_ == choice_.is(StateOrder::usual);
    for (Index n = 0; n < s_.N; ++n) {
      for (Index p = 0; p < s_.P; ++p) {
        visit(unit * s_.N * s_.P + (n_first ? n * s_.P + p : p * s_.N + n),
              rotation_.slots[n] * s_.P + p);
      }
    }
  }

  [[nodiscard]] Index key_state_index(Index unit, Index rank) const {
    return ((unit / s_.H * s_.R + rank) * s_.H + unit % s_.H) * s_.N;
  }

  void resume(Recurrence& r, Index unit) const {
    const auto load = [&](const char* name) {
      Vector state(r.N * r.P);
      each_of_state(unit, [&, &stored = subject_.inputs.at(name)](Index from, Index to) {
        state[to] = stored[from];
      });
      return state;
    };
    if (dense_) {
      r.h = load("initial_h"), r.write = load("initial_write");
      return;
    }
    r.h = load("Input_SSM_State");
    Vector keys, back;
    for (Index rank = 0; rank < r.R; ++rank) {
      const double* key = &subject_.inputs.at("Input_K_State")[key_state_index(unit, rank)];
      keys.insert(keys.end(), key, key + s_.N);
    }
    engine_.arithmetic.cast(keys);
    r.write =
        reference::outer_sum(arranged(keys).data(), &last_x_[unit * r.R * r.P], r.R, r.N, r.P);
    for (Index k = 0; k < r.S; ++k) {
      r.start_angle[k] =
          subject_.inputs.at("Input_Angle_State")[unit * s_.S + rotation_.sources[k]];
      back.push_back(-r.start_angle[k]);
    }
    if (choice_.is(StateFrame::plain)) return;
    turn_pairs(r.h.data(), back, r.P);
    turn_pairs(r.write.data(), back, r.P);
  }

  void finish(const Recurrence& r, Solution solution, Index last, Index unit,
              reference::Fields<double>& results) const {
    const auto save = [&](const char* name, const Vector& state) {
      each_of_state(unit, [&, &stored = results.at(name)](Index to, Index from) {
        stored[to] = state[from];
      });
    };
    Vector keys(r.B.end() - r.R * r.N, r.B.end());
    if (dense_) {
      engine_.arithmetic.store(keys);
      Vector write = reference::outer_sum(keys.data(), &r.x[(r.T - 1) * r.R * r.P], r.R, r.N, r.P);
      engine_.arithmetic.store_pairs(write, r.S, r.P, r.R);
      engine_.arithmetic.store_pairs(solution.h, r.S, r.P, 0);
      save("final_h", solution.h), save("final_write", write);
      return;
    }
    Vector angles(r.S);
    for (Index k = 0; k < r.S; ++k) {
      angles[k] = Math::wrap(r.start_angle[k] - solution.turn[k]);
      results.at("Final_Angle_State")[unit * s_.S + rotation_.sources[k]] = angles[k];
    }
    if (choice_.is(StateFrame::plain)) angles.clear();
    turn_pairs(solution.h.data(), angles, r.P);
    save("Final_SSM_State", solution.h);
    for (Index rank = 0; rank < r.R; ++rank) {
      const std::span key(&keys[rank * r.N], r.N);
      turn_pairs(key.data(), angles, 1);
      engine_.arithmetic.store_pairs(key, r.S, 1, 0);
      double* stored = &results.at("Final_K_State")[key_state_index(unit, rank)];
      for (Index n = 0; n < s_.N; ++n) stored[n] = key[rotation_.slots[n]];
    }
    std::copy_n(&o_.v[last * s_.P], s_.P, &results.at("Final_V_State")[unit * s_.P]);
  }

  // An empty sequence hands its state back.
  void pass_on(Index unit, reference::Fields<double>& results) const {
    if (!s_.resumed || engine_.sketch) return;
    const auto copy = [&](const char* from, const char* to, Index first, Index count) {
      const auto part = std::span(results.at(to)).subspan(first, count);
      std::copy_n(subject_.inputs.at(from).begin() + first, count, part.begin());
      return part;
    };
    const Index size = s_.N * s_.P;
    if (dense_) {
      copy("initial_h", "final_h", unit * size, size);
      copy("initial_write", "final_write", unit * size, size);
      return;
    }
    copy("Input_SSM_State", "Final_SSM_State", unit * size, size);
    copy("Input_Angle_State", "Final_Angle_State", unit * s_.S, s_.S);
    engine_.arithmetic.cast(copy("Input_V_State", "Final_V_State", unit * s_.P, s_.P));
    for (Index rank = 0; rank < s_.R; ++rank)
      engine_.arithmetic.cast(
          copy("Input_K_State", "Final_K_State", key_state_index(unit, rank), s_.N));
  }

  const Operands& o_;
  const Subject& subject_;
  const Sizes& s_;
  const Choice& choice_;
  Engine engine_;
  bool dense_;
  Index padded_;
  Rotation rotation_;
  Vector last_v_, last_x_;  // of the input state
};

}  // namespace

Vector scan(const Operands& operands, const Subject& subject, const Choice& choice, Engine engine,
            reference::Fields<double>& results) {
  return Scan(operands, subject, choice, engine).run(results);
}

}  // namespace mambacheck::diagnosis::mamba3

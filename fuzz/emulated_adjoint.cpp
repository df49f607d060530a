#include "fuzz/emulated_adjoint.hpp"

#include "fuzz/emulated_steps.hpp"

namespace mambacheck {
namespace {

using Recurrence = reference::Recurrence<double>;
using Upstream = reference::Upstream<double>;
using Adjoint = reference::Adjoint<double>;

double as_state(double value, const Algorithm& algorithm, const Contract& contract) {
  const bool narrow = algorithm.narrow_state && std::abs(value) <= largest_finite(contract.narrow);
  return narrow ? round_to(contract.narrow, value) : value;
}

template <class Wide>
class EmulatedAdjoint {
 public:
  EmulatedAdjoint(const Recurrence& r, const Upstream& up, const Algorithm& algorithm,
                  const Contract& contract)
      : r_(r), up_(up), algorithm_(algorithm), contract_(contract), by_(r, algorithm, contract) {
    for (auto* each : {&d_.adt, &d_.own_tap, &d_.previous_tap}) each->resize(r.T);
    d_.x.resize(r.x.size()), d_.B.resize(r.B.size()), d_.C.resize(r.C.size());
    d_.phi.resize(r.phi.size()), d_.start_angle.resize(r.S);
  }

  Adjoint recurrent() && {
    std::vector<Vector> h = {wide(r_.h)};
    for (Index t = 0; t < r_.T; ++t)
      h.push_back(stored(blend(1, turned_past(h[t], t), by_.own_tap(t), write(t))));

    Vector G = wide(up_.h), from_next(G.size());
    for (Index t = r_.T - 1; t >= 0; --t) {
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row) {
        by_.add_outer(G, by_.operands(r_.C, row, r_.N), dy(row));
        put(d_.C, row, times_right(h[t + 1], dy(row)));
      }
      G = stored(std::move(G));
      d_.own_tap[t] = by_.dot(G, write(t));
      const Vector on_write = blend(by_.own_tap(t), G, 1, from_next), past = turned_past(h[t], t);
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row) {
        put(d_.B, row, times_right(on_write, by_.operands(r_.x, row, r_.P)));
        put(d_.x, row, by_.read(on_write, by_.operands(r_.B, row, r_.N)));
      }
      d_.adt[t] = by_.dot(G, past);
      for (Index k = 0; k < r_.S; ++k) {
        d_.phi[t * r_.S + k] = static_cast<Wide>(up_.turn[k]) + turning(G, past, k, r_.P);
        turn_pair(G, k, r_.P, -by_.angle(t, k));
      }
      scale(G, by_.exp(r_.adt[t]));
      d_.previous_tap[t] = by_.dot(G, write(t - 1));
      from_next = blend(by_.previous_tap(t), G, 0, G);
    }
    d_.h.assign(G.begin(), G.end()), d_.write.assign(from_next.begin(), from_next.end());
    return std::move(d_);
  }

  Adjoint chunked() && {
    std::vector<Edge> edges = {
        {0, wide(r_.start_angle), blend(1, wide(r_.h), by_.previous_tap(0), wide(r_.write))}};
    turn_state(edges[0].state, edges[0].frame, 1);
    while (edges.back().token < r_.T) edges.push_back(chunk_after(edges.back()).end);

    G_ = wide(up_.h);
    turn_state(G_, edges.back().frame, 1);
    later_phases_.resize(r_.S);
    for (Index k = 0; k < r_.S; ++k) later_phases_[k] = -turning(G_, edges.back().state, k, r_.P);
    later_decays_ = by_.dot(G_, edges.back().state);
    for (auto edge = edges.rbegin() + 1; edge != edges.rend(); ++edge)
      differentiate(chunk_after(*edge), *edge);

    for (Index k = 0; k < r_.S; ++k)
      d_.start_angle[k] = later_phases_[k] + turning(G_, edges[0].state, k, r_.P);
    turn_state(G_, edges[0].frame, -1);
    d_.previous_tap[0] = by_.dot(G_, wide(r_.write));
    d_.h.assign(G_.begin(), G_.end());
    scale(G_, by_.previous_tap(0));
    d_.write.assign(G_.begin(), G_.end());
    return std::move(d_);
  }

 private:
  using Vector = std::vector<Wide>;

  // What is carried from one chunk to the next.
  struct Edge {
    Index token;
    Vector frame, state;
  };

  struct Chunk {
    Index first, tokens;
    std::vector<Vector> keys, weighted_keys, queries, values;  // for each row
    Vector log_decay;
    Wide whole;
    Edge end;
  };

  static Vector wide(const std::vector<double>& values) { return {values.begin(), values.end()}; }

  static void put(std::vector<double>& all, Index row, const Vector& values) {
    std::ranges::copy(values, &all[row * values.size()]);
  }

  static void scale(Vector& values, Wide factor) {
    for (Wide& value : values) value *= factor;
  }

  static Vector blend(Wide a, Vector first, Wide b, const Vector& second) {
    for (std::size_t i = 0; i < first.size(); ++i) first[i] = a * first[i] + b * second[i];
    return first;
  }

  [[nodiscard]] Vector narrowed(Vector values, Wide factor = 1) const {
    for (Wide& value : values) value = narrowed(value * factor);
    return values;
  }

  // What would overflow, a correct kernel keeps wide.
  [[nodiscard]] Wide narrowed(Wide value) const {
    return std::abs(value) > largest_finite(contract_.narrow) ? value : by_.operand(value);
  }

  [[nodiscard]] Vector stored(Vector state) const {
    for (Wide& value : state) value = as_state(value, algorithm_, contract_);
    return state;
  }

  [[nodiscard]] Vector dy(Index row) const {
    return narrowed({&up_.y[row * r_.P], &up_.y[row * r_.P] + r_.P});
  }

  // A state [N,P] times a vector [P].
  [[nodiscard]] Vector times_right(const Vector& state, const Vector& values) const {
    Vector result(r_.N);
    for (Index n = 0; n < r_.N; ++n) {
      for (Index p = 0; p < r_.P; ++p) result[n] += state[n * r_.P + p] * values[p];
    }
    return result;
  }

  // The gradient of the angle by which a pair of rows was turned.
  static Wide turning(const Vector& gradient, const Vector& rows, Index pair, Index width) {
    Wide sum = 0;
    for (Index a = 2 * pair * width, b = a + width; a < (2 * pair + 1) * width; ++a, ++b)
      sum += gradient[b] * rows[a] - gradient[a] * rows[b];
    return sum;
  }

  void turn_pair(Vector& rows, Index pair, Index width, Wide angle) const {
    for (Index a = 2 * pair * width; a < (2 * pair + 1) * width; ++a)
      by_.turn(rows[a], rows[a + width], angle);
  }

  void turn_state(Vector& state, const Vector& angles, Wide direction) const {
    for (Index k = 0; k < r_.S; ++k) turn_pair(state, k, r_.P, direction * angles[k]);
  }

  [[nodiscard]] Vector write(Index t) const {
    if (t < 0) return wide(r_.write);
    Vector sum(r_.N * r_.P);
    for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row)
      by_.add_outer(sum, by_.operands(r_.B, row, r_.N), by_.operands(r_.x, row, r_.P));
    return sum;
  }

  // The state at a token, before that token's own write.
  [[nodiscard]] Vector turned_past(const Vector& h, Index t) const {
    const Wide alpha = by_.exp(r_.adt[t]);
    Vector past = blend(alpha, h, by_.previous_tap(t) * alpha, write(t - 1));
    for (Index k = 0; k < r_.S; ++k) turn_pair(past, k, r_.P, by_.angle(t, k));
    return past;
  }

  [[nodiscard]] Wide weight(Index t) const { return by_.own_tap(t) + by_.previous_tap(t + 1); }
  [[nodiscard]] Wide decay(Wide from, Wide to) const {
    return by_.exp(std::min<Wide>(to - from, 0));
  }

  [[nodiscard]] Chunk chunk_after(const Edge& edge) const {
    Chunk c{edge.token, std::min(algorithm_.chunk, r_.T - edge.token), {}, {}, {}, {}, {}, 0, edge};
    c.end.token += c.tokens;
    auto [keys, queries] = by_.turned(c.first, c.tokens, c.end.frame);
    c.keys = std::move(keys), c.queries = std::move(queries);
    const Vector steps(&r_.adt[c.first], &r_.adt[c.first] + c.tokens);
    c.log_decay = by_.running_sums(steps), c.whole = by_.total(steps);
    scale(c.end.state, decay(0, c.whole));
    for (Index j = 0; j < c.tokens * r_.R; ++j) {
      c.weighted_keys.push_back(narrowed(c.keys[j], weight(c.first + j / r_.R)));
      c.values.push_back(by_.operands(r_.x, c.first * r_.R + j, r_.P));
      by_.add_outer(c.end.state, c.weighted_keys[j],
                    narrowed(c.values[j], decay(c.log_decay[j / r_.R], c.whole)));
    }
    return c;
  }

  // Each value's sum with all that follow it.
  [[nodiscard]] Vector sums_from_each(Vector values) const {
    if (algorithm_.tree_sums) {
      const Wide total = by_.total(values);
      const Vector sums = by_.running_sums(values);
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += total - sums[i];
    } else {
      for (Index i = std::ssize(values) - 2; i >= 0; --i) values[i] += values[i + 1];
    }
    return values;
  }

  // The gradients of a chunk's rows in the turned frame, and of its running sums of log-decays.
  struct Rows {
    std::vector<Vector> dy, queries, weighted_keys, values;
    Vector log_decay;
  };

  [[nodiscard]] Rows through_states(const Chunk& c, const Vector& state) const {
    Rows d{{}, {}, {}, {}, Vector(c.tokens)};
    const Vector narrow_state = narrowed(state), narrow_G = narrowed(G_);
    Wide whole = decay(0, c.whole) * by_.dot(G_, state);
    for (Index i = 0; i < c.tokens * r_.R; ++i) {
      const Index t = i / r_.R;
      const Wide to_end = decay(c.log_decay[t], c.whole);
      d.dy.push_back(dy(c.first * r_.R + i));
      scale(d.queries.emplace_back(times_right(narrow_state, d.dy[i])), decay(0, c.log_decay[t]));
      scale(d.weighted_keys.emplace_back(times_right(narrow_G, c.values[i])), to_end);
      scale(d.values.emplace_back(by_.read(narrow_G, c.weighted_keys[i])), to_end);
      const Wide leaving = by_.dot(c.weighted_keys[i], d.weighted_keys[i]);
      d.log_decay[t] += by_.dot(c.queries[i], d.queries[i]) - leaving;
      whole += leaving;
    }
    d.log_decay.back() += whole;
    return d;
  }

  void through_scores(const Chunk& c, Rows& d) const {
    for (Index i = 0; i < c.tokens * r_.R; ++i) {
      const Index t = i / r_.R;
      for (Index j = 0; j < (algorithm_.subtracts_diagonal ? t + 1 : t) * r_.R; ++j) {
        const Wide mask = decay(c.log_decay[j / r_.R], c.log_decay[t]),
                   score = by_.dot(c.queries[i], c.weighted_keys[j]),
                   on_score = by_.dot(d.dy[i], c.values[j]) * mask, narrow = narrowed(on_score);
        by_.add_scaled(d.queries[i].data(), narrow, c.weighted_keys[j]);
        by_.add_scaled(d.weighted_keys[j].data(), narrow, c.queries[i]);
        by_.add_scaled(d.values[j].data(), narrowed(score * mask), d.dy[i]);
        d.log_decay[t] += score * on_score, d.log_decay[j / r_.R] -= score * on_score;
      }
    }
  }

  void through_decays(const Chunk& c, Rows& d) {
    const bool in_one_sum =
        !algorithm_.wraps_angles && contract_.operand_roundoff == contract_.accumulator_roundoff();
    if (in_one_sum) {
      std::ranges::fill(d.log_decay, 0);
      d.log_decay.back() = later_decays_;
      for (Index i = 0; i < c.tokens * r_.R; ++i) {
        d.log_decay[i / r_.R] +=
            by_.dot(c.queries[i], d.queries[i]) - by_.dot(c.weighted_keys[i], d.weighted_keys[i]);
      }
    }
    const Vector sums = sums_from_each(d.log_decay);
    std::ranges::copy(sums, &d_.adt[c.first]);
    later_decays_ = sums[0];
  }

  // Turns the gradients of the weighted keys into those of the keys.
  void through_taps(const Chunk& c, Rows& d) {
    for (Index t = 0, R = r_.R; t < c.tokens; ++t) {
      const Index token = c.first + t;
      Wide on_weight = 0, on_diagonal = 0;
      for (Index j = t * R; j < (t + 1) * R; ++j) {
        if (algorithm_.narrow_throughout) d.weighted_keys[j] = narrowed(d.weighted_keys[j]);
        on_weight += by_.dot(c.keys[j], d.weighted_keys[j]);
        scale(d.weighted_keys[j], weight(token));
      }
      const bool subtracts = algorithm_.subtracts_diagonal;
      const Wide diagonal = subtracts ? -by_.previous_tap(token + 1) : by_.own_tap(token);
      for (Index i = t * R; i < (t + 1) * R; ++i) {
        for (Index j = t * R; j < (t + 1) * R; ++j) {
          const Wide score = by_.dot(c.queries[i], c.keys[j]),
                     on_score = by_.dot(d.dy[i], c.values[j]);
          on_diagonal += score * on_score;
          by_.add_scaled(d.queries[i].data(), diagonal * on_score, c.keys[j]);
          by_.add_scaled(d.weighted_keys[j].data(), diagonal * on_score, c.queries[i]);
          by_.add_scaled(d.values[j].data(), diagonal * score, d.dy[i]);
        }
      }
      d_.own_tap[token] = on_weight + (subtracts ? 0 : on_diagonal);
      if (token + 1 < r_.T) d_.previous_tap[token + 1] = on_weight - (subtracts ? on_diagonal : 0);
    }
  }

  // The gradients in the turned frame are stored narrow, and a kernel of its own turns them back.
  void through_phases(const Chunk& c, Rows& d, Vector frame) {
    for (auto* rows : {&d.queries, &d.weighted_keys}) {
      for (Vector& row : *rows) row = narrowed(std::move(row));
    }
    for (Index k = 0; k < r_.S; ++k) {
      const Vector phases = by_.phases(c.first, c.tokens, k, frame[k]);
      Vector on_phase(c.tokens);
      for (Index i = 0; i < c.tokens * r_.R; ++i) {
        on_phase[i / r_.R] += turning(d.queries[i], c.queries[i], k, 1) +
                              turning(d.weighted_keys[i], c.keys[i], k, 1);
        for (auto* rows : {&d.queries, &d.weighted_keys})
          turn_pair((*rows)[i], k, 1, -phases[i / r_.R]);
      }
      const Vector sums = sums_from_each(on_phase);
      for (Index t = 0; t < c.tokens; ++t)
        d_.phi[(c.first + t) * r_.S + k] =
            static_cast<Wide>(up_.turn[k]) - (sums[t] + later_phases_[k]);
      later_phases_[k] += sums[0];
    }
  }

  void differentiate(const Chunk& c, const Edge& start) {
    Rows d = through_states(c, start.state);
    through_scores(c, d);
    through_decays(c, d);
    through_taps(c, d);
    through_phases(c, d, start.frame);
    scale(G_, decay(0, c.whole));
    for (Index i = 0, row = c.first * r_.R; i < c.tokens * r_.R; ++i, ++row) {
      put(d_.C, row, d.queries[i]), put(d_.B, row, d.weighted_keys[i]), put(d_.x, row, d.values[i]);
      by_.add_outer(G_, c.queries[i], narrowed(d.dy[i], decay(0, c.log_decay[i / r_.R])));
    }
  }

  const Recurrence& r_;
  const Upstream& up_;
  const Algorithm& algorithm_;
  const Contract& contract_;
  EmulatedSteps<Wide> by_;
  Adjoint d_;
  Vector G_, later_phases_;
  Wide later_decays_ = 0;
};

template <class Wide>
Adjoint run(const Recurrence& r, const Upstream& up, const Algorithm& algorithm,
            const Contract& contract) {
  EmulatedAdjoint<Wide> pass(r, up, algorithm, contract);
  return algorithm.chunk == 0 ? std::move(pass).recurrent() : std::move(pass).chunked();
}

// Its decays are differences of a running sum. Their gradient comes from the state less its write,
// as in the authors' kernel, or without wrapped angles from one sum over the sequence.
template <class Wide>
reference::EntriesAdjoint<double> run(const reference::Entries<double>& e,
                                      const Algorithm& algorithm, const Contract& contract) {
  const Recurrence none{};
  const EmulatedSteps<Wide> by(none, algorithm, contract);
  const auto stored = [&](Wide value) { return by.flushed(as_state(value, algorithm, contract)); };
  reference::EntriesAdjoint<double> d{e.adt, e.adt, e.adt, e.h};
  std::vector<Wide> alpha(e.T);
  for (Index n = 0, first = 0; n < std::ssize(e.h); ++n, first += e.T) {
    Wide h = e.h[n], sum = 0;
    for (Index t = 0; t < e.T; ++t) {
      const Wide before = t % std::max<Index>(algorithm.chunk, 1) == 0 ? 0 : sum;
      sum = before + static_cast<Wide>(e.adt[first + t]);
      alpha[t] = by.exp(sum - before);
      d.states[first + t] = h = stored(alpha[t] * h + static_cast<Wide>(e.writes[first + t]));
    }
    Wide G = e.on_last[n], later = G * h;
    for (Index t = e.T - 1, i = first + t; t >= 0; --t, --i) {
      const Wide state = d.states[i], write = e.writes[i], read = e.reads[i];
      d.writes[i] = G = stored(G + read);
      later += read * state - write * G;
      d.adt[i] = algorithm.wraps_angles ? G * (state - write) : later;
      G *= alpha[t];
    }
    d.h[n] = G;
  }
  return d;
}

}  // namespace

Adjoint emulated_adjoint(const Recurrence& recurrence, const Upstream& upstream,
                         const Algorithm& algorithm, const Contract& contract) {
  if (contract.wide == DType::f64) return run<double>(recurrence, upstream, algorithm, contract);
  return run<float>(recurrence, upstream, algorithm, contract);
}

reference::EntriesAdjoint<double> emulated_adjoint(const reference::Entries<double>& entries,
                                                   const Algorithm& algorithm,
                                                   const Contract& contract) {
  if (contract.wide == DType::f64) return run<double>(entries, algorithm, contract);
  return run<float>(entries, algorithm, contract);
}

}  // namespace mambacheck

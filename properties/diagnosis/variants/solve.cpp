#include "properties/diagnosis/variants/solve.hpp"

#include "reference/layers.hpp"

namespace mambacheck::diagnosis {
namespace {

using reference::mapped;
using reference::turn_pairs;
using Math = reference::Math<double>;

// Up to here, the scores of all pairs of tokens cost less than a state.
constexpr Index kMostQuadraticTokens = 64;

Vector negated(Vector values) {
  for (double& value : values) value = -value;
  return values;
}

// y alone, without ever forming the state.
Vector quadratic_outputs(Recurrence r) {
  // Only the angles between tokens matter, so token 0 sets the frame unless a state came before.
  const bool resumed = !r.h.empty();
  Vector angles(r.T * r.S), cosines(angles.size());
  for (Index i = resumed ? 0 : r.S; i < r.T * r.S; ++i)
    angles[i] = (i < r.S ? 0 : angles[i - r.S]) - r.phi[i];
  reference::vectorised([sine = angles.data(), cosine = cosines.data(), size = r.T * r.S] {
#pragma GCC ivdep
    for (Index i = 0; i < size; ++i) Math::sincos(sine[i], sine[i], cosine[i]);
  });
  for (Vector* keys : {&r.B, &r.C}) {
    for (Index row = 0; row < r.T * r.R; ++row) {
      double* pair = &(*keys)[row * r.N];
      for (Index i = row / r.R * r.S, end = i + r.S; i < end; ++i, pair += 2) {
        const double a = pair[0], b = pair[1];
        pair[0] = a * cosines[i] - b * angles[i], pair[1] = a * angles[i] + b * cosines[i];
      }
    }
  }
  const Vector alpha = mapped(r.adt, [](double adt) { return Math::exp(adt); });
  for (std::size_t i = 0; i < r.h.size(); ++i) r.h[i] += r.one_minus_lam[0] * r.dt[0] * r.write[i];

  Vector y(r.x.size());
  for (Index row = 0; row < r.T * r.R; ++row) {
    const Index t = row / r.R;
    const double* query = &r.C[row * r.N];
    const auto add = [&, to = &y[row * r.P]](double factor, const double* from) {
      for (Index p = 0; p < r.P; ++p) to[p] += factor * from[p];
    };
    double decay = 1;
    for (Index s = t; s >= 0; decay *= alpha[s--]) {
      const double taps = r.lam[s] * r.dt[s] + (s < t ? r.one_minus_lam[s + 1] * r.dt[s + 1] : 0);
      for (Index source = s * r.R; source < (s + 1) * r.R; ++source)
        add(decay * taps * inner_product(query, &r.B[source * r.N], r.N), &r.x[source * r.P]);
    }
    for (Index n = 0; resumed && n < r.N; ++n) add(decay * query[n], &r.h[n * r.P]);
  }
  return y;
}

Solution solve_plain(Recurrence r, Engine engine) {
  if (engine.sketch && r.T <= kMostQuadraticTokens)
    return {quadratic_outputs(std::move(r)), {}, {}};
  r.h.resize(r.N * r.P), r.write.resize(r.N * r.P);
  return engine.arithmetic.solve(r);
}

void add_to(Vector& sums, const Vector& terms) {
  for (std::size_t i = 0; i < terms.size(); ++i) sums[i] += terms[i];
}

// A second tap that is not turned is one that was turned back beforehand.
Solution solve_taps(Recurrence r, const Choice& choice, Engine engine) {
  if (choice.is(SecondTap::turned)) return solve_plain(std::move(r), engine);
  Recurrence second = r;
  std::ranges::fill(r.one_minus_lam, 0.0);
  std::ranges::fill(second.lam, 0.0);
  std::ranges::fill(second.h, 0.0);
  for (Index t = 0; t < r.T; ++t) {
    const Vector back = negated({r.phi.begin() + t * r.S, r.phi.begin() + (t + 1) * r.S});
    if (t == 0 && !second.write.empty()) turn_pairs(second.write.data(), back, r.P);
    for (Index rank = 0; t > 0 && rank < r.R; ++rank)
      turn_pairs(&second.B[((t - 1) * r.R + rank) * r.N], back, 1);
  }
  Solution sum = solve_plain(std::move(r), engine);
  const Solution other = solve_plain(std::move(second), engine);
  add_to(sum.y, other.y), add_to(sum.h, other.h);
  return sum;
}

Recurrence tokens_of(const Recurrence& r, Index begin, Index end) {
  const auto cut = [&](const Vector& values) {
    const Index width = std::ssize(values) / r.T;
    return Vector(values.begin() + begin * width, values.begin() + end * width);
  };
  Recurrence part{end - begin, r.R, r.N, r.P, r.S, cut(r.x), cut(r.B), cut(r.C)};
  part.dt = cut(r.dt), part.adt = cut(r.adt), part.phi = cut(r.phi);
  part.lam = cut(r.lam), part.one_minus_lam = cut(r.one_minus_lam);
  part.normalised = r.normalised, part.projected = r.projected;
  return part;
}

void lose(Lost lost, Recurrence& r) {
  const auto has = [=](Lost part) {
    return (static_cast<int>(lost) & static_cast<int>(part)) != 0;
  };
  if (has(Lost::h)) std::ranges::fill(r.h, 0.0);
  if (has(Lost::tap)) std::ranges::fill(r.write, 0.0);
  if (!has(Lost::angle) || r.h.empty()) return;
  // The state stays in the frame that the lost angle had turned it to.
  turn_pairs(r.h.data(), r.start_angle, r.P);
  turn_pairs(r.write.data(), r.start_angle, r.P);
  std::ranges::fill(r.start_angle, 0.0);
}

Solution solve_pieces(Recurrence r, const Choice& choice, Engine engine) {
  if (choice.is(Lost::nothing)) return solve_taps(std::move(r), choice, engine);
  Solution all{{}, std::move(r.h), {}};
  Vector write = std::move(r.write), angle = r.start_angle;
  for (Index begin = 0, end = 0; begin < r.T; begin = end) {
    while (++end < r.T && !choice.edges.has(end)) {
    }
    Recurrence part = tokens_of(r, begin, end);
    part.h = std::move(all.h), part.write = std::move(write), part.start_angle = angle;
    if (choice.edges.has(begin)) lose(choice.get<Lost>(), part);
    angle = part.start_angle;
    Solution solution =
        solve_taps(std::move(part), choice, {engine.arithmetic, engine.sketch && end == r.T});
    all.y.insert(all.y.end(), solution.y.begin(), solution.y.end());
    all.h = std::move(solution.h);
    add_to(angle, negated(solution.turn));
    write = reference::outer_sum(&r.B[(end - 1) * r.R * r.N], &r.x[(end - 1) * r.R * r.P], r.R, r.N,
                                 r.P);
  }
  all.turn = r.start_angle;
  add_to(all.turn, negated(angle));
  return all;
}

}  // namespace

Solution solve(Recurrence r, const Choice& choice, Engine engine) {
  if (choice.is(RankStates::shared)) return solve_pieces(std::move(r), choice, engine);
  Solution all{Vector(r.x.size()), Vector(engine.sketch ? 0 : r.N * r.P), {}};
  for (Index rank = 0; rank < r.R; ++rank) {
    const auto own = [&](const Vector& values, Index width) {
      const reference::Rows<double> rows{&values[rank * width], 0, r.R * width, 0, 0, 1};
      return rows.gather({0, 0, r.T}, 0, 1, width);
    };
    Recurrence one = r;
    one.R = 1, one.x = own(r.x, r.P), one.B = own(r.B, r.N), one.C = own(r.C, r.N);
    Solution solution = solve_pieces(std::move(one), choice, engine);
    for (Index t = 0; t < r.T; ++t)
      std::copy_n(&solution.y[t * r.P], r.P, &all.y[(t * r.R + rank) * r.P]);
    if (!engine.sketch) add_to(all.h, solution.h);
    all.turn = std::move(solution.turn);
  }
  return all;
}

}  // namespace mambacheck::diagnosis

#include "properties/impulse_response.hpp"

#include "reference/numbers/math.hpp"

namespace mambacheck {
namespace {

using Real = reference::DoubleDouble;
using Functions = reference::Math<Real>;
using Recurrence = reference::Recurrence<Real>;

class ImpulseResponse {
 public:
  explicit ImpulseResponse(const Recurrence& r)
      : r_(r), cosines_(r.phi.size()), sines_(r.phi.size()) {
    for (std::size_t i = 0; i < r.phi.size(); ++i)
      Functions::sincos(r.phi[i], sines_[i], cosines_[i]);
    for (const Real adt : r.adt) alpha_.push_back(Functions::exp(adt));
  }

  [[nodiscard]] reference::Solution<Real> solve() const {
    std::vector<Real> y(r_.x.size());
    for (Index source = 0; source < r_.T * r_.R; ++source) {
      std::vector<Real> response;
      for (Index p = 0; p < r_.P; ++p) {
        const Real x = r_.x[source * r_.P + p];
        if (x.hi == 0) continue;
        if (response.empty()) response = unit_response(source);
        for (Index row = 0; row < r_.T * r_.R; ++row) y[row * r_.P + p] += response[row] * x;
      }
    }
    return {y, r_.h, std::vector<Real>(r_.S)};
  }

 private:
  // [T,R], for an x of 1 at one token and rank.
  [[nodiscard]] std::vector<Real> unit_response(Index source) const {
    const Index s = source / r_.R;
    std::vector<Real> key(&r_.B[source * r_.N], &r_.B[source * r_.N] + r_.N), response(r_.T * r_.R);
    Real weight = r_.lam[s] * r_.dt[s];
    for (Index t = s; t < r_.T; ++t) {
      if (t == s + 1) weight += r_.one_minus_lam[t] * r_.dt[t];
      if (t > s) {
        weight *= alpha_[t];
        turn(key, t);
      }
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row) {
        for (Index n = 0; n < r_.N; ++n) response[row] += r_.C[row * r_.N + n] * key[n];
        response[row] *= weight;
      }
    }
    return response;
  }

  void turn(std::vector<Real>& key, Index t) const {
    for (Index k = 0; k < r_.S; ++k) {
      const Real a = key[2 * k], b = key[2 * k + 1], cosine = cosines_[t * r_.S + k],
                 sine = sines_[t * r_.S + k];
      key[2 * k] = a * cosine - b * sine;
      key[2 * k + 1] = a * sine + b * cosine;
    }
  }

  const Recurrence& r_;
  std::vector<Real> cosines_, sines_, alpha_;
};

}  // namespace

reference::Expectation expect_impulse_response(const Case& problem, const Contract& contract) {
  auto truth = reference::Rung<Real>::evaluate(
      problem, [](const Recurrence& r) { return ImpulseResponse(r).solve(); });
  reference::Expectation expectation =
      expect(problem, contract, std::move(truth), reference::Budgets::bound_only);
  expectation.tensors.erase(expectation.tensors.begin() + 1, expectation.tensors.end());
  return expectation;
}

}  // namespace mambacheck

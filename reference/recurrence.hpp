// The Mamba-3 recurrence for one head of one sequence, onto which Mamba-2 is mapped too:
//
//   alpha_t = exp(adt_t)    beta_t = (1 - lam_t) dt_t alpha_t    gamma_t = lam_t dt_t
//   W_t     = sum_r B_t[r] (outer) x_t[r]
//   h_t     = Rot(phi_t) (alpha_t h_{t-1} + beta_t W_{t-1}) + gamma_t W_t
//   y_t[r]  = C_t[r] . h_t
#pragma once

#include <functional>
#include <vector>

#include "core/tensor.hpp"

namespace mambacheck::reference {

template <class Real>
struct Recurrence {
  Index T, R, N, P, S;  // N is even. Pair k is the channels 2k and 2k + 1, and the first S turn.
  std::vector<Real> x = {};          // [T,R,P]
  std::vector<Real> B = {}, C = {};  // [T,R,N]
  std::vector<Real> dt = {}, adt = {}, lam = {};
  std::vector<Real> one_minus_lam = {};  // apart, because it is tiny where lam is near 1
  std::vector<Real> phi = {};            // [T,S]
  std::vector<Real> h = {}, write = {};  // [N,P], before the first token

  // These matter only to a kernel's rounding.
  std::vector<Real> start_angle = {};  // [S], where its summed angle starts
  bool normalised = false;             // y goes through a norm over P
  bool projected = false;              // y goes through a sum over P
};

// Mamba-1's, for P channels that share B and C. Each entry of the state has its own decay, so it is
// no case of the above:
//
//   h_t[n,p] = exp(dt_t[p] A[n,p]) h_{t-1}[n,p] + dt_t[p] B_t[n] x_t[p]        y_t = C_t . h_t
template <class Real>
struct DiagonalRecurrence {
  Index T, N, P;
  std::vector<Real> x = {}, dt = {};  // [T,P]
  std::vector<Real> B = {}, C = {};   // [T,N]
  std::vector<Real> A = {}, h = {};   // [N,P]; h is from before the first token
};

template <class Real>
struct Solution {
  std::vector<Real> y;     // [T,R,P]
  std::vector<Real> h;     // [N,P], after the last token
  std::vector<Real> turn;  // [S], the sum of phi, give or take whole turns
};

// A way to evaluate a recurrence of at least one token.
template <class Real>
using Form = std::function<Solution<Real>(const Recurrence<Real>&)>;
template <class Real>
using DiagonalForm = std::function<Solution<Real>(const DiagonalRecurrence<Real>&)>;

}  // namespace mambacheck::reference

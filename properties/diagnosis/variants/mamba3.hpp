// The ways in which ports of Mamba-3 differ. One model serves the scans and layers of all its
// profiles, which are themselves different choices of these conventions.
#pragma once

#include "properties/diagnosis/variants/solve.hpp"

namespace mambacheck::diagnosis::mamba3 {

Conventions conventions(const Subject& subject);
Model bind(const Subject& subject, Engine engine);

inline bool is_dense(const Case& problem) { return problem.profile->name == "mamba3-dense"; }

// conventions.cpp says in words what each option means.
enum class InputNorm : std::uint8_t { rms, absent, centred };
enum class InputEps : std::uint8_t {};
enum class Rows : std::uint8_t { usual, x_first, a_before_dt, trap_before_a };

enum class Rate : std::uint8_t {
  heavy_tail,
  softplus,
  clamped_first,
  exp_of_log,
  softplus_of_log,
  exp,
  sigmoid,
  elu,
};
enum class RateFloor : std::uint8_t { usual, none };
enum class Decay : std::uint8_t { usual, dt_left_out, dt_twice, none, late };

enum class Mix : std::uint8_t { usual, sigmoid_twice, no_sigmoid, half };
enum class Taps : std::uint8_t {
  usual,
  undecayed,
  halved,
  halved_undecayed,
  swapped,
  swapped_undecayed,
  euler,
  first_alone,
  without_dt,
};
enum class TapTime : std::uint8_t { current, previous_dt, previous_both };

enum class Angle : std::uint8_t {
  pi_tanh,
  linear,
  tanh,
  pi,
  two_pi_tanh,
  pi_sigmoid,
  two_pi_sigmoid
};
enum class AngleScale : std::uint8_t { dt, none, dt_and_frequency };
enum class Turn : std::uint8_t { usual, reversed, none };
enum class AngleSum : std::uint8_t { inclusive, exclusive, none };
enum class Turned : std::uint8_t { both, keys, queries, opposite };
enum class Pairs : std::uint8_t { adjacent, halves, halves_of_share };
enum class Share : std::uint8_t { first, half, last, tiled, stretched };

enum class KeyOrder : std::uint8_t { rgn, grn, gnr };
enum class KeyRoles : std::uint8_t { usual, swapped };
enum class Groups : std::uint8_t { blocks, cyclic, first };
enum class KeyNorm : std::uint8_t { rms, absent, weight_alone, centred, l2, eps_outside };
enum class KeyAxes : std::uint8_t { n, rank, group, all };
enum class KeyWeight : std::uint8_t { usual, none, plus_one };
enum class KeyEps : std::uint8_t {};
enum class Bias : std::uint8_t { usual, before_norm, before_weight, after_turn, none, swapped };
enum class BiasOrder : std::uint8_t { hrn, hnr, rhn };

enum class ValueOrder : std::uint8_t { usual, other };
enum class OutputOrder : std::uint8_t { usual, other };
enum class Values : std::uint8_t { scaled, plain, contracted };
enum class Scale : std::uint8_t { none, root_of_n };
enum class Skip : std::uint8_t { usual, none, v, ungated, once, once_ungated };
enum class GateRank : std::uint8_t { inside, none, outside };
enum class RankSum : std::uint8_t { weighted, plain, mean };
enum class OutputNorm : std::uint8_t { before_gate, after_gate, after_sum, absent };
enum class OutputAxes : std::uint8_t { head, all_heads };
enum class OutputEps : std::uint8_t {};
enum class StateFrame : std::uint8_t { turned, plain };
enum class StateOrder : std::uint8_t { usual, transposed };

}  // namespace mambacheck::diagnosis::mamba3

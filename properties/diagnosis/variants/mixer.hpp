// The ways in which ports of Mamba-1 and Mamba-2 differ. One model serves both.
#pragma once

#include "properties/diagnosis/variants/solve.hpp"

namespace mambacheck::diagnosis::mixer {

Conventions conventions(const Subject& subject);
Model bind(const Subject& subject, Engine engine);

// conventions.cpp says in words what each option means.
enum class Rows : std::uint8_t { usual, swapped, gate_after_keys };
enum class Selection : std::uint8_t { usual, step_last };
enum class SelectionNorm : std::uint8_t { none, rms };
enum class KeyRoles : std::uint8_t { usual, swapped };
enum class GroupCount : std::uint8_t {};  // 0 for the case's own, and otherwise G
enum class Groups : std::uint8_t { blocks, cyclic, first };

enum class Taps : std::uint8_t { usual, reversed, last_alone };
enum class ConvBias : std::uint8_t { usual, none };
enum class Padding : std::uint8_t { zeros, first_token };
enum class Activation : std::uint8_t { silu, none, x_alone };
enum class ConvState : std::uint8_t { oldest_first, newest_first };

enum class Softplus : std::uint8_t { applied, none };
enum class Rate : std::uint8_t { usual, minus_exp, minus_softplus, plus_exp, negated, first_entry };
enum class Write : std::uint8_t { euler, hold, without_dt };
enum class Dropped : std::uint8_t { nothing, h, conv, both };

enum class Skip : std::uint8_t { usual, none, ungated, first_channel };
enum class Norm : std::uint8_t { after_gate, before_gate, absent, centred };
enum class NormSpan : std::uint8_t { group, all, head };
enum class NormEps : std::uint8_t {};
enum class StateOrder : std::uint8_t { usual, transposed };

}  // namespace mambacheck::diagnosis::mixer

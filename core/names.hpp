// The ABI's enumerations, and how flags, files and case ids spell them.
#pragma once

#include <mambacheck/abi.h>

#include <array>
#include <string_view>

namespace mambacheck {

using Op = mc_op;
using Path = mc_path;
using Precision = mc_precision;

inline constexpr std::array kOps = {MC_SCAN, MC_LAYER};
inline constexpr std::array kPaths = {MC_RECURRENT, MC_PARALLEL, MC_STEP};
inline constexpr std::array kPrecisions = {MC_F64, MC_F32, MC_TF32, MC_F16, MC_BF16};

std::string_view name(Op op);
std::string_view name(Path path);
std::string_view name(Precision precision);

// Each throws an InputError that lists the choices.
Op parse_op(std::string_view text);
Path parse_path(std::string_view text);
Precision parse_precision(std::string_view text);

}  // namespace mambacheck

// Conversions among the four float formats. They round to nearest-even, and have no branches, so
// that loops over them vectorise.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace mambacheck::impl::cpu {

enum class Half : std::uint16_t {};
enum class BFloat : std::uint16_t {};

inline std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

inline float widen(BFloat value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
}

inline float widen(Half value) {
  const auto bits = static_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFF;
  const std::uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  const std::uint32_t normal = (magnitude << 13) + (rebias << 23);
  const std::uint32_t subnormal =
      bits_of(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

// Drops the lowest bits, rounding to nearest-even.
inline std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline BFloat to_bfloat(float value) {
  return static_cast<BFloat>(std::isnan(value) ? 0x7FC0 : round_off(bits_of(value), 16));
}

inline Half to_half(float value) {
  const float magnitude = std::abs(value);
  const std::uint32_t normal = round_off(bits_of(magnitude) - ((127 - 15) << 23), 13);
  // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
  const std::uint32_t subnormal = bits_of(magnitude + 0.5F) - bits_of(0.5F);
  const std::uint32_t finite = magnitude < 0x1p-14F ? subnormal : normal;
  const std::uint32_t other = std::isnan(value) ? 0x7E00 : 0x7C00;
  return static_cast<Half>((magnitude < 0x1p16F ? finite : other) |
                           (bits_of(value) >> 16 & 0x8000));
}

// Rounds to odd, so that a second rounding to 16 bits gives what a single one would.
inline float to_odd_float(double value) {
  const auto nearest = static_cast<float>(value);
  const std::uint32_t truncated = bits_of(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(truncated | (nearest != value ? 1 : 0));
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_enum_v<From>) {
    return widen(value);
  } else if constexpr (!std::is_enum_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_same_v<From, double>) {
    return convert<To>(to_odd_float(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return to_half(value);
  } else {
    return to_bfloat(value);
  }
}

}  // namespace mambacheck::impl::cpu

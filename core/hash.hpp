// Fixed hash functions: random streams and checksums must be the same on every platform.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace mambacheck {

// The SplitMix64 finaliser of Steele, Lea and Flood.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr std::uint64_t combine(std::uint64_t seed, std::uint64_t value) {
  return scramble(seed + (value + 1) * 0x9e3779b97f4a7c15);
}

inline std::uint64_t combine(std::uint64_t seed, std::span<const std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min<std::size_t>(8, bytes.size() - at));
    seed = combine(seed, word);
  }
  return combine(seed, bytes.size());
}

inline std::uint64_t combine(std::uint64_t seed, std::string_view text) {
  return combine(seed, std::as_bytes(std::span(text)));
}

}  // namespace mambacheck

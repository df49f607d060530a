#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace mambacheck {

// `other` is any type in a file that no profile uses. Such a tensor has no data.
enum class DType : std::uint8_t { f64, f32, f16, bf16, i32, i64, u8, other };

struct DTypeInfo {
  std::string_view name;  // as safetensors spells it
  std::size_t bytes;
  int digits = 0;  // of the significand, with the hidden bit; 0 for integers
  int min_exponent = 0, max_exponent = 0;  // of normal numbers
};

const DTypeInfo& info(DType type);
DType dtype_named(std::string_view name);

inline bool is_float(DType type) { return info(type).digits > 0; }
double unit_roundoff(DType type);
double largest_finite(DType type);
double smallest_subnormal(DType type);

double load(DType type, const std::byte* from);
// Rounds once, to nearest with ties to even.
void store(DType type, double value, std::byte* to);
double round_to(DType type, double value);

}  // namespace mambacheck

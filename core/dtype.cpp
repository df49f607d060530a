#include "core/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace mambacheck {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are kept as files store them");

constexpr std::array<DTypeInfo, 8> kTypes = {{
    {"F64", 8, 53, -1022, 1023},
    {"F32", 4, 24, -126, 127},
    {"F16", 2, 11, -14, 15},
    {"BF16", 2, 8, -126, 127},
    {"I32", 4},
    {"I64", 8},
    {"U8", 1},
    {"an unsupported type", 0},
}};

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

// 2^exponent, in the normal range.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

unsigned infinity_bits(const DTypeInfo& format) {
  return static_cast<unsigned>(2 * format.max_exponent + 1) << (format.digits - 1);
}

double decode_short(const DTypeInfo& format, std::uint16_t bits) {
  const int fraction_bits = format.digits - 1;
  const unsigned magnitude = bits & 0x7fffU;
  double value = std::numeric_limits<double>::quiet_NaN();
  if (magnitude == infinity_bits(format)) value = std::numeric_limits<double>::infinity();
  if (magnitude < infinity_bits(format)) {
    const int binade = std::max(static_cast<int>(magnitude >> fraction_bits) - 1, 0);
    value = (magnitude - (binade << fraction_bits)) *
            power_of_two(binade + format.min_exponent - fraction_bits);
  }
  return bits == magnitude ? value : -value;
}

std::uint16_t encode_short(const DTypeInfo& format, double value) {
  if (std::isnan(value)) return 0x7fff;
  const int fraction_bits = format.digits - 1;
  const double magnitude = std::min(std::abs(value), power_of_two(format.max_exponent + 1));
  const int exponent = std::max(
      static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023, format.min_exponent);
  // A significand that rounds up to the next binade carries into the exponent, or into infinity.
  const auto units =
      static_cast<unsigned>(std::rint(magnitude * power_of_two(fraction_bits - exponent)));
  const unsigned bits = ((exponent - format.min_exponent) << fraction_bits) + units;
  return bits | (std::signbit(value) ? 0x8000U : 0U);
}

}  // namespace

const DTypeInfo& info(DType type) { return kTypes.at(static_cast<std::size_t>(type)); }

DType dtype_named(std::string_view name) {
  const auto* found = std::find_if(kTypes.begin(), kTypes.end() - 1,
                                   [name](const DTypeInfo& type) { return type.name == name; });
  return static_cast<DType>(found - kTypes.begin());
}

double unit_roundoff(DType type) { return power_of_two(-info(type).digits); }

double largest_finite(DType type) {
  return 2 * (1 - unit_roundoff(type)) * power_of_two(info(type).max_exponent);
}

double smallest_subnormal(DType type) {
  return 2 * unit_roundoff(type) * power_of_two(info(type).min_exponent);
}

double load(DType type, const std::byte* from) {
  switch (type) {
    case DType::f64:
      return read<double>(from);
    case DType::f32:
      return read<float>(from);
    case DType::f16:
    case DType::bf16:
      return decode_short(info(type), read<std::uint16_t>(from));
    case DType::i32:
      return read<std::int32_t>(from);
    case DType::i64:
      return static_cast<double>(read<std::int64_t>(from));
    default:
      throw std::logic_error("this type holds no numbers");
  }
}

void store(DType type, double value, std::byte* to) {
  switch (type) {
    case DType::f64:
      return write(value, to);
    case DType::f32:
      return write(static_cast<float>(value), to);
    case DType::f16:
    case DType::bf16:
      return write(encode_short(info(type), value), to);
    case DType::i32:
      return write(static_cast<std::int32_t>(value), to);
    case DType::i64:
      return write(static_cast<std::int64_t>(value), to);
    default:
      throw std::logic_error("this type holds no numbers");
  }
}

double round_to(DType type, double value) {
  std::array<std::byte, 8> bytes{};
  store(type, value, bytes.data());
  return load(type, bytes.data());
}

}  // namespace mambacheck

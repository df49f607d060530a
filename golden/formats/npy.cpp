#include "golden/formats/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.hpp"
#include "core/input_file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace mambacheck {
namespace {

constexpr std::uint32_t kMaxHeaderBytes = 1 << 20;
constexpr Index kMaxTextCharacters = 4096;
constexpr std::size_t kMaxAxes = 64;  // as in NumPy
constexpr std::size_t kAlignment = 64;

// ml_dtypes, and so JAX, saves bfloat16 as two bytes of no type.
constexpr std::array<std::pair<std::string_view, DType>, 6> kCodes = {{{"f8", DType::f64},
                                                                       {"f4", DType::f32},
                                                                       {"f2", DType::f16},
                                                                       {"V2", DType::bf16},
                                                                       {"i4", DType::i32},
                                                                       {"i8", DType::i64}}};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

// What follows a key and its colon, to the end of the header.
std::string_view value_of(std::string_view header, std::string_view key) {
  const auto is_quote = [](char c) { return c == '\'' || c == '"'; };
  for (std::size_t at = 0; (at = header.find(key, at + 1)) != std::string_view::npos;) {
    const std::string_view after = header.substr(at + key.size());
    if (after.empty() || !is_quote(header[at - 1]) || !is_quote(after[0])) continue;
    const std::string_view rest = trimmed(after.substr(1));
    if (rest.starts_with(':')) return trimmed(rest.substr(1));  // a field of that name has none
  }
  throw InputError("its .npy header has no '{}'", key);
}

Shape parse_shape(std::string_view text) {
  const std::size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos)
    throw InputError("the shape in its .npy header is no tuple");
  std::vector<std::string_view> parts = split(text.substr(1, end - 1), ',');
  if (trimmed(parts.back()).empty()) parts.pop_back();
  if (parts.size() > kMaxAxes) throw InputError("it has more than {} axes", kMaxAxes);
  Shape shape;
  for (const std::string_view part : parts) {
    shape.push_back(parse_number<Index>(trimmed(part)).value_or(-1));
    if (shape.back() < 0) throw InputError("the shape in its .npy header has a bad size");
  }
  return shape;
}

// Such as "<f4". Empty for a list of fields.
std::string_view parse_descr(std::string_view text) {
  if (!text.starts_with('\'') && !text.starts_with('"')) return {};
  return text.substr(1, text.find(text[0], 1) - 1);
}

void reverse_each(std::span<std::byte> bytes, std::size_t width) {
  for (auto at = bytes.begin(); at != bytes.end(); at += width) std::reverse(at, at + width);
}

Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const std::size_t width = info(stored.type()).bytes;
  Tensor tensor(stored.type(), shape);
  Shape at(shape.size());
  for (Index from = 0, size = stored.size(); from < size; ++from) {
    Index to = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) to = to * shape[axis] + at[axis];
    std::memcpy(&tensor.bytes()[to * width], &stored.bytes()[from * width], width);
    for (std::size_t axis = 0; axis < shape.size() && ++at[axis] == shape[axis];) at[axis++] = 0;
  }
  return tensor;
}

// From UTF-32 or bytes. All metadata that we read is ASCII, so other text is not taken as any.
std::optional<std::string> read_text(const ReadBytes& read, std::string_view code,
                                     bool big_endian) {
  const Index length = parse_number<Index>(code.substr(1)).value_or(-1);
  if (length < 0 || length > kMaxTextCharacters) return {};
  const std::size_t width = code[0] == 'U' ? 4 : 1;
  std::vector<std::byte> bytes(length * width);
  read(bytes);
  if (big_endian) reverse_each(bytes, width);
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    std::uint32_t character = 0;
    std::memcpy(&character, &bytes[at], width);
    if (character > 0x7f) return {};
    if (character != 0) text += static_cast<char>(character);
  }
  return text;
}

}  // namespace

NpyArray read_npy(const ReadBytes& read, std::uint64_t file_bytes) {
  std::string start(kNpyMagic.size() + 2, ' ');
  if (file_bytes >= start.size()) read(std::as_writable_bytes(std::span(start)));
  if (!start.starts_with(kNpyMagic)) throw InputError("not a .npy file");
  const int version = static_cast<unsigned char>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3)
    throw InputError("its .npy version is {}; expected 1 to 3", version);
  std::uint32_t header_bytes = 0;
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  read(std::as_writable_bytes(std::span(&header_bytes, 1)).first(length_bytes));
  if (header_bytes > kMaxHeaderBytes)
    throw InputError("its .npy header has {} bytes; the limit is {}", header_bytes,
                     kMaxHeaderBytes);
  std::string header(header_bytes, ' ');
  read(std::as_writable_bytes(std::span(header)));

  const Shape shape = parse_shape(value_of(header, "shape"));
  const std::string_view order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    throw InputError("fortran_order in its .npy header is neither True nor False");
  std::string_view code = parse_descr(value_of(header, "descr"));
  const bool big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  const auto* known = std::ranges::find(kCodes, code, [](const auto& item) { return item.first; });
  const DType type = known == kCodes.end() ? DType::other : known->second;
  const Index needed = checked_bytes(type, shape);
  if (type == DType::other) {
    const bool text = shape.empty() && (code.starts_with('U') || code.starts_with('S'));
    return {Tensor(type, shape), text ? read_text(read, code, big_endian) : std::nullopt,
            code.starts_with('O')};
  }

  const std::uint64_t left = file_bytes - start.size() - length_bytes - header_bytes;
  if (static_cast<std::uint64_t>(needed) != left) {
    throw InputError("it has {} bytes of data; expected {} for {} {}", left, needed,
                     info(type).name, to_string(shape));
  }
  require_memory((order.starts_with("True") ? 2.0 : 1.0) * needed, "reading it");
  NpyArray array{Tensor(type, shape), {}};
  read(array.tensor.bytes());
  if (big_endian) reverse_each(array.tensor.bytes(), info(type).bytes);
  if (order.starts_with("True")) array.tensor = from_fortran_order(array.tensor);
  if (shape.empty()) array.text = fmt::format("{}", array.tensor.at(0));
  return array;
}

NpyArray read_npy(const std::filesystem::path& path) {
  InputFile file(path);
  return read_npy([&](std::span<std::byte> to) { file.read(to); }, file.size());
}

std::string npy_header(const Tensor& tensor) {
  const auto* code =
      std::ranges::find(kCodes, tensor.type(), [](const auto& item) { return item.second; });
  const Shape& shape = tensor.shape();
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 code->first, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const std::size_t before = kNpyMagic.size() + 4;
  text.resize((before + text.size()) / kAlignment * kAlignment + kAlignment - before - 1, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return std::string(kNpyMagic).append(version_and_length).append(text);
}

}  // namespace mambacheck

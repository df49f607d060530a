#include "backends/worker/message.hpp"

#include <algorithm>
#include <cstring>

namespace mambacheck::worker {

Writer& Writer::append(std::span<const std::byte> more) {
  bytes_.append(reinterpret_cast<const char*>(more.data()), more.size());
  return *this;
}

Writer& Writer::text(std::string_view value) {
  return number(value.size()).append(std::as_bytes(std::span(value)));
}

Writer& Writer::form(const Tensor& value) {
  return text(info(value.type()).name)
      .number(value.shape().size())
      .append(std::as_bytes(std::span(value.shape())));
}

Writer& Writer::tensor(const Tensor& value) {
  return form(value).number(value.bytes().size()).append(value.bytes());
}

std::string_view Reader::take(Index count) {
  if (count < 0 || count > std::ssize(rest_)) throw ProtocolError("a message that ends too soon");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

Index Reader::number() {
  Index value = 0;
  std::memcpy(&value, take(sizeof value).data(), sizeof value);
  return value;
}

std::string_view Reader::text() { return take(number()); }

Tensor Reader::tensor() {
  const DType type = dtype_named(text());
  if (type == DType::other) throw ProtocolError("a tensor of an unknown type");
  Shape shape;
  for (Index axes = number(); axes > 0; --axes) {
    shape.push_back(number());
    if (shape.back() < 0) throw ProtocolError("a negative size");
  }
  const auto data = std::as_bytes(std::span<const char>(text()));
  const std::size_t width = info(type).bytes;
  if (data.size() % width != 0 || element_count(shape) != static_cast<Index>(data.size() / width))
    throw ProtocolError("a tensor whose bytes do not fill its shape");
  Tensor value(type, std::move(shape));
  std::ranges::copy(data, value.bytes().begin());
  return value;
}

}  // namespace mambacheck::worker

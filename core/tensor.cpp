#include "core/tensor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "core/hash.hpp"

namespace mambacheck {
namespace {

// The array seen as [outer, the axis, inner bytes].
struct Cut {
  Index outer = 1, inner = 1;
};

Cut cut_at(const Tensor& tensor, std::size_t axis) {
  const Shape& shape = tensor.shape();
  Cut cut{.inner = static_cast<Index>(info(tensor.type()).bytes)};
  for (std::size_t i = 0; i < axis; ++i) cut.outer *= shape[i];
  for (std::size_t i = axis + 1; i < shape.size(); ++i) cut.inner *= shape[i];
  return cut;
}

template <class Stored>
std::vector<double> widened(std::span<const std::byte> bytes) {
  std::vector<double> values(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored value;
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    values[i] = value;
  }
  return values;
}

}  // namespace

Index element_count(const Shape& shape) {
  Index count = 1;
  for (const Index size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) count = std::numeric_limits<Index>::max();
  }
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Tensor::Tensor(DType type, Shape shape)
    : type_(type),
      shape_(std::move(shape)),
      bytes_(std::make_shared<std::vector<std::byte>>(size() * info(type).bytes)) {}

Tensor::Tensor(DType type, Shape shape, std::span<const double> values)
    : Tensor(type, std::move(shape)) {
  if (std::ssize(values) != size()) throw std::logic_error("the values do not fill the shape");
  const std::size_t width = info(type).bytes;
  for (std::size_t i = 0; i < values.size(); ++i) store(type, values[i], &(*bytes_)[i * width]);
}

double Tensor::at(Index flat) const { return load(type_, &(*bytes_)[flat * info(type_).bytes]); }

std::vector<double> Tensor::values() const {
  if (type_ == DType::f32) return widened<float>(bytes());
  if (type_ == DType::f64) return widened<double>(bytes());
  std::vector<double> values(size());
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = at(i);
  return values;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size()) throw std::logic_error("a reshape must keep the size");
  Tensor view = *this;
  view.shape_ = std::move(shape);
  return view;
}

Tensor Tensor::converted(DType type) const {
  return type == type_ ? *this : Tensor(type, shape_, values());
}

Tensor Tensor::slice(std::size_t axis, Index begin, Index end) const {
  if (begin == 0 && end == shape_[axis]) return *this;
  Shape shape = shape_;
  shape[axis] = end - begin;
  Tensor part(type_, std::move(shape));
  const auto [outer, inner] = cut_at(*this, axis);
  const Index run = (end - begin) * inner;
  for (Index i = 0; i < outer; ++i) {
    std::copy_n(bytes_->data() + (i * shape_[axis] + begin) * inner, run,
                part.bytes_->data() + i * run);
  }
  return part;
}

void Tensor::paste(std::size_t axis, Index begin, const Tensor& part) {
  if (part.type_ != type_) throw std::logic_error("a pasted part must have the same type");
  const auto [outer, inner] = cut_at(*this, axis);
  const Index run = part.shape_[axis] * inner;
  for (Index i = 0; i < outer; ++i) {
    std::copy_n(part.bytes_->data() + i * run, run,
                bytes_->data() + (i * shape_[axis] + begin) * inner);
  }
}

std::uint64_t checksum(const Tensors& tensors) {
  std::uint64_t sum = 0;
  for (const auto& [name, tensor] : tensors) {
    sum = combine(combine(sum, name), info(tensor.type()).name);
    sum = combine(combine(sum, std::as_bytes(std::span(tensor.shape()))), tensor.bytes());
  }
  return sum;
}

}  // namespace mambacheck

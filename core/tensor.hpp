#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.hpp"

namespace mambacheck {

using Index = std::int64_t;
using Shape = std::vector<Index>;

// Saturates in place of overflowing.
Index element_count(const Shape& shape);
std::string to_string(const Shape& shape);

// A compact row-major array on the host. Copies share their memory, so only its maker writes to it.
class Tensor {
 public:
  Tensor(DType type, Shape shape);  // of zeros
  Tensor(DType type, Shape shape, std::span<const double> values);

  [[nodiscard]] DType type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Index size() const { return element_count(shape_); }
  [[nodiscard]] std::span<const std::byte> bytes() const { return *bytes_; }
  [[nodiscard]] std::span<std::byte> bytes() { return *bytes_; }

  [[nodiscard]] double at(Index flat) const;
  [[nodiscard]] std::vector<double> values() const;

  [[nodiscard]] Tensor reshaped(Shape shape) const;
  [[nodiscard]] Tensor converted(DType type) const;
  [[nodiscard]] Tensor slice(std::size_t axis, Index begin, Index end) const;
  // The inverse of slice(), for parts of this type.
  void paste(std::size_t axis, Index begin, const Tensor& part);

 private:
  DType type_;
  Shape shape_;
  std::shared_ptr<std::vector<std::byte>> bytes_;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

// Of the names, types, shapes and contents.
std::uint64_t checksum(const Tensors& tensors);

// A tensor like this one, with change(flat index, value) for each element.
template <class Change>
Tensor transformed(const Tensor& tensor, Change change) {
  std::vector<double> values = tensor.values();
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = change(i, values[i]);
  return {tensor.type(), tensor.shape(), values};
}

}  // namespace mambacheck

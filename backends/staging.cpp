#include "backends/staging.hpp"

#include <algorithm>

namespace mambacheck {
namespace {

// Calls visit(byte of the element in the compact tensor, its byte in the buffer).
template <class Visit>
void for_each_element(const Arrangement& a, Visit visit) {
  const auto width = static_cast<Index>(info(a.type).bytes);
  for (Index flat = 0, count = element_count(a.shape); flat < count; ++flat) {
    Index at = a.offset, rest = flat;
    for (std::size_t axis = a.shape.size(); axis-- > 0; rest /= a.shape[axis]) {
      at += rest % a.shape[axis] * a.strides[axis];
    }
    visit(flat * width, at * width);
  }
}

DLDataType dlpack_type(DType type) {
  const DLDataTypeCode code = type == DType::bf16 ? kDLBfloat
                              : is_float(type)    ? kDLFloat
                              : type == DType::u8 ? kDLUInt
                                                  : kDLInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * info(type).bytes), 1};
}

}  // namespace

Arrangement::Arrangement(DType type, Shape shape_in, Placement placement)
    : type(type),
      shape(std::move(shape_in)),
      strides(shape.size()),
      extent(1),
      compact(placement == Placement::compact || placement == Placement::in_place) {
  if (placement == Placement::scattered) {
    offset = 1;
    extent = 2;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      strides[axis] = extent;
      extent = extent * shape[axis] + 1;
    }
    return;
  }
  constexpr Index kPadding = 8;  // 16 bytes of the narrowest type
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = extent;
    extent = extent * shape[axis] + (compact ? 0 : kPadding);
  }
  offset = compact ? 0 : kPadding;
}

void Arrangement::broadcast(std::size_t axis, Index length) {
  shape[axis] = length;
  strides[axis] = 0;
}

DLTensor Arrangement::view(void* buffer, DLDevice device) {
  // As frameworks do, the offset is in the pointer and byte_offset is 0.
  void* data =
      buffer == nullptr ? nullptr : static_cast<std::byte*>(buffer) + offset * info(type).bytes;
  return {data,           device, static_cast<int>(shape.size()), dlpack_type(type), shape.data(),
          strides.data(), 0};
}

void StagingBuffer::resize(Memory& memory, std::size_t bytes) {
  content_.reset();
  if (buffer_ && bytes == bytes_) return;
  buffer_.reset();
  buffer_ = memory.allocate(bytes);
  bytes_ = bytes;
}

void* StagingBuffer::hold(Memory& memory, const Arrangement& arrangement, const Tensor& input) {
  if (arrangement.compact && content_ && content_->bytes().data() == input.bytes().data())
    return buffer_.get();
  resize(memory, arrangement.bytes());
  if (arrangement.compact) {
    memory.upload(buffer_.get(), input.bytes());
    content_ = input;
  } else {
    std::vector<std::byte> spread(bytes_, std::byte{0xff});
    for_each_element(arrangement, [&](Index from, Index to) {
      std::copy_n(&input.bytes()[from], info(input.type()).bytes, &spread[to]);
    });
    memory.upload(buffer_.get(), spread);
  }
  return buffer_.get();
}

void* StagingBuffer::poisoned(Memory& memory, const Arrangement& arrangement) {
  resize(memory, arrangement.bytes());
  memory.poison(buffer_.get(), bytes_);
  return buffer_.get();
}

void* StagingBuffer::surrender() {
  content_.reset();
  return buffer_.get();
}

Tensor StagingBuffer::fetch(Memory& memory, const Arrangement& arrangement, const void* buffer) {
  Tensor result(arrangement.type, arrangement.shape);
  if (arrangement.compact) {
    memory.download(result.bytes(), buffer);
    return result;
  }
  std::vector<std::byte> spread(arrangement.bytes());
  memory.download(spread, buffer);
  for_each_element(arrangement, [&](Index to, Index from) {
    std::copy_n(&spread[from], info(result.type()).bytes, &result.bytes()[to]);
  });
  return result;
}

}  // namespace mambacheck

#include "backends/arrangement.hpp"

namespace mambacheck {
namespace {

constexpr Index kMarginBytes = 1024;  // a multiple of the allocations' alignment
constexpr Index kPadding = 8;         // 16 bytes of the narrowest type

Index round_up(Index value, Index multiple) { return (value + multiple - 1) / multiple * multiple; }

std::optional<std::size_t> far_axis_of(const TensorSpec& spec, Placement placement) {
  std::optional<std::size_t> axis;
  if (placement == Placement::far_tokens) axis = spec.axis("T");
  if (placement == Placement::far_rows) axis = spec.axis("b") ? spec.axis("b") : spec.axis("n");
  const bool usable = axis && spec.axes[*axis].size > 1 && element_count(spec.shape()) > 0;
  return usable ? axis : std::nullopt;
}

}  // namespace

Arrangement::Arrangement(const TensorSpec& spec, DType type, Placement placement)
    : type(type),
      shape(spec.shape()),
      strides(shape.size()),
      margin(kMarginBytes / static_cast<Index>(width())),
      far_axis(far_axis_of(spec, placement)),
      dense(!far_axis && placement != Placement::padded && placement != Placement::scattered),
      reserved(far_axis || placement == Placement::fenced) {
  const Index after = margin;
  Index extent = 1;
  if (placement == Placement::scattered) {
    ++margin;
    extent = 2;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      strides[axis] = extent;
      extent = extent * shape[axis] + 1;
    }
  } else {
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (axis == far_axis) continue;
      const bool unused = placement == Placement::odd_strides && shape[axis] == 1;
      strides[axis] = unused ? 2 * extent + 1 : extent;
      extent = extent * shape[axis] + (placement == Placement::padded ? kPadding : 0);
    }
  }

  const auto in_16_bytes = static_cast<Index>(16 / width());
  slab = margin + (placement == Placement::fenced ? round_up(extent, in_16_bytes)
                                                  : round_up(extent, after) + after);
  if (!far_axis) return;
  slabs = shape[*far_axis];
  pitch = strides[*far_axis] = round_up((Index{1} << 32) / (slabs - 1), after) + slab;
  before = Index{1} << 31;
}

Index Arrangement::position(Index flat) const {
  Index at = margin;
  for (std::size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) {
    at += flat % shape[axis] * (axis == far_axis ? slab : strides[axis]);
  }
  return at;
}

void Arrangement::broadcast(std::size_t axis, Index length) {
  shape[axis] = length;
  strides[axis] = 0;
}

DLTensor Arrangement::view(void* buffer, DLDevice device) {
  // As frameworks do, the offset is in the pointer and byte_offset is 0.
  void* data =
      buffer == nullptr ? nullptr : static_cast<std::byte*>(buffer) + (before + margin) * width();
  return {data,           device, static_cast<int>(shape.size()), dlpack_type(type), shape.data(),
          strides.data(), 0};
}

DLDataType dlpack_type(DType type) {
  const DLDataTypeCode code = type == DType::bf16 ? kDLBfloat
                              : is_float(type)    ? kDLFloat
                              : type == DType::u8 ? kDLUInt
                                                  : kDLInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * info(type).bytes), 1};
}

}  // namespace mambacheck

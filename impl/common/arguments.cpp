#include "common/arguments.hpp"

#include <algorithm>
#include <string>

#include "common/bind.hpp"

namespace mambacheck::impl {
namespace {

[[noreturn]] void invalid(const char* name, const std::string& problem) {
  throw Refusal(MC_INVALID, "tensor '" + std::string(name) + "' " + problem);
}

template <class Range, class Size>
std::string list(const Range& range, Size size) {
  std::string text;
  for (const auto& item : range) text += (text.empty() ? "" : ", ") + std::to_string(size(item));
  return "[" + text + "]";
}

Type type_of(const char* name, DLDataType dtype, bool integer) {
  const auto is = [dtype](int code, int bits) {
    return dtype.code == code && dtype.bits == bits && dtype.lanes == 1;
  };
  if (integer) {
    if (is(kDLInt, 32)) return Type::i32;
    if (is(kDLInt, 64)) return Type::i64;
    invalid(name, "must be int32 or int64");
  }
  if (is(kDLFloat, 64)) return Type::f64;
  if (is(kDLFloat, 32)) return Type::f32;
  if (is(kDLFloat, 16)) return Type::f16;
  if (is(kDLBfloat, 16)) return Type::bf16;
  invalid(name, "must be f64, f32, f16 or bf16");
}

std::string gradient_name(const char* name) { return std::string("grad_").append(name); }

std::span<const std::int64_t> shape_of(const DLTensor& tensor) {
  return {tensor.shape, static_cast<std::size_t>(std::max(tensor.ndim, 0))};
}

}  // namespace

Arguments Arguments::differentiated(const Arguments& gradients,
                                    std::vector<const DLTensor*>& bound) const {
  Arguments result = *this;
  result.gradients_ = &gradients;
  result.bound_ = &bound;
  return result;
}

const DLTensor* Arguments::find(const char* name) const {
  const DLTensor* tensor = mc_find(tensors_.data(), tensors_.size(), name);
  if (tensor != nullptr || gradients_ == nullptr) return tensor;
  return gradients_->find(gradient_name(name).c_str());
}

const DLTensor& Arguments::get(const char* name) const {
  const DLTensor* tensor = find(name);
  if (tensor == nullptr) invalid(name, "is missing");
  return *tensor;
}

std::span<const std::int64_t> Arguments::shape(const char* name, int rank) const {
  const DLTensor& tensor = get(name);
  if (tensor.ndim != rank) {
    invalid(name, "has " + std::to_string(tensor.ndim) + " axes; expected " + std::to_string(rank));
  }
  if (std::ranges::any_of(shape_of(tensor), [](auto size) { return size < 0; })) {
    invalid(name, "has an axis of negative length");
  }
  return shape_of(tensor);
}

View Arguments::bind(const char* name, Axes axes, bool integer) const {
  const DLTensor& tensor = get(name);
  if (!std::ranges::equal(shape_of(tensor), axes, {}, {}, &Axis::size)) {
    invalid(name, "has shape " + list(shape_of(tensor), [](auto size) { return size; }) +
                      "; expected " + list(axes, [](Axis axis) { return axis.size; }));
  }
  if (tensor.device.device_type != device_) invalid(name, "is on the wrong device");

  View view;
  view.type = type_of(name, tensor.dtype, integer);
  if (tensor.data != nullptr) view.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  if (reinterpret_cast<std::uintptr_t>(view.data) % (tensor.dtype.bits / 8) != 0) {
    invalid(name, "is not aligned to its element size");
  }
  std::int64_t compact = 1;
  for (int i = tensor.ndim - 1; i >= 0; --i) {
    const Axis axis = axes.begin()[i];
    if (axis.size > 1) view.stride[axis.position] = tensor.strides ? tensor.strides[i] : compact;
    compact *= axis.size;
  }
  return view;
}

View Arguments::required(const char* name, Axes axes) const {
  if (gradients_ == nullptr) return bind(name, axes, false);
  const std::string gradient = gradient_name(name);
  bound_->push_back(gradients_->find(gradient.c_str()));
  return gradients_->optional(gradient.c_str(), axes);
}

View Arguments::optional(const char* name, Axes axes) const {
  return has(name) ? required(name, axes) : View{};
}

View Arguments::offsets(const char* name, std::int64_t count) const {
  return bind(name, {{count, 0}}, true);
}

void require_data(const mc_call& call) {
  for (const auto tensors :
       {std::span(call.inputs, call.input_count), std::span(call.outputs, call.output_count)}) {
    for (const mc_tensor& tensor : tensors) {
      const bool empty = std::ranges::count(shape_of(tensor.view), 0) > 0;
      if (tensor.view.data == nullptr && !empty) invalid(tensor.name, "has a null data pointer");
    }
  }
}

}  // namespace mambacheck::impl

#include "workload.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace mambacheck::bench {
namespace {

constexpr DLDataType kF64 = {kDLFloat, 64, 1}, kF32 = {kDLFloat, 32, 1}, kBF16 = {kDLBfloat, 16, 1};
constexpr std::size_t kAlignment = 64;  // as tensor libraries allocate
constexpr std::int64_t kConvolution = 4;

void store(double value, DLDataType type, std::byte* to) {
  const auto single = static_cast<float>(value);
  const auto bfloat = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(single) >> 16);
  if (type.bits == 64) std::memcpy(to, &value, sizeof value);
  if (type.bits == 32) std::memcpy(to, &single, sizeof single);
  if (type.bits == 16) std::memcpy(to, &bfloat, sizeof bfloat);
}

}  // namespace

Workload::Workload(const Job& job)
    : job_(job), narrow_(job.precision == MC_F64 ? kF64 : kF32), wide_(narrow_) {
  if (job.precision == MC_BF16) narrow_ = kBF16;
  const Model& m = job.model;
  const bool layer = job.op == MC_LAYER;
  if (m.profile == Profile::mamba3) {
    layer ? add_layer() : add_scan();
  } else if (m.profile == Profile::dense) {
    layer ? add_dense_layer() : add_dense_scan();
  } else {
    layer ? add_selective_layer() : add_selective_scan();
  }
  if (layer) {
    input("input", {job.batch, job.tokens, m.d}, narrow_);
    outputs_.push_back(make("out", {job.batch, job.tokens, m.d}, narrow_, 0, 0));
  }
  if (job.backward) add_gradients();
  if (job.path == MC_STEP) add_states();
}

mc_call Workload::call() const {
  constexpr const char* kProfiles[] = {"mamba1", "mamba2", "mamba3", "mamba3-dense"};
  return {.profile = kProfiles[static_cast<int>(job_.model.profile)],
          .op = job_.op,
          .path = job_.path,
          .precision = job_.precision,
          .eps = 1e-5,
          .inputs = inputs_.data(),
          .input_count = inputs_.size(),
          .outputs = outputs_.data(),
          .output_count = outputs_.size(),
          .stream = nullptr,
          .groups = 1};
}

double Workload::flops() const {
  const Model& m = job_.model;
  return (job_.backward ? 6.0 : 2.0) * job_.batch * job_.tokens *
         (2 * m.H * m.R * m.N * m.P + weights_);
}

mc_tensor Workload::make(const std::string& name, const Shape& shape, DLDataType type, double low,
                         double high) {
  Storage& storage = *storage_.emplace_back(std::make_unique<Storage>());
  storage.name = name;
  storage.shape = storage.strides = shape;
  std::int64_t count = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) {
    storage.strides[axis] = count;
  }

  const int size = type.bits / 8;
  storage.bytes.resize(count * size + kAlignment);
  const std::size_t offset = -reinterpret_cast<std::uintptr_t>(storage.bytes.data()) % kAlignment;
  std::byte* data = storage.bytes.data() + offset;
  for (std::int64_t i = 0; i < count; ++i) {
    store(low + (high - low) * 0x1p-32 * random_(), type, data + i * size);
  }
  bytes_ += count * size;
  const auto rank = static_cast<int>(shape.size());
  return {storage.name.c_str(),
          {data, {kDLCPU, 0}, rank, type, storage.shape.data(), storage.strides.data(), 0}};
}

void Workload::input(const std::string& name, const Shape& shape, DLDataType type, double low,
                     double high) {
  inputs_.push_back(make(name, shape, type, low, high));
}

void Workload::linear(const std::string& name, std::int64_t rows, std::int64_t columns) {
  const double bound = 1 / std::sqrt(columns);
  input(name + ".weight", {rows, columns}, narrow_, -bound, bound);
  if (job_.model.profile == Profile::dense) input(name + ".bias", {rows}, narrow_);
  weights_ += rows * columns;
}

// Updated in place, as a decoder would.
void Workload::state(const char* input_name, const char* output_name, const Shape& shape,
                     DLDataType type) {
  const std::int64_t before = bytes_;
  input(input_name, shape, type);
  outputs_.push_back({output_name, inputs_.back().view});
  bytes_ += bytes_ - before;
}

void Workload::add_scan() {
  const auto [name, profile, H, N, P, R, d, decay] = job_.model;
  const std::int64_t b = job_.batch, T = job_.tokens;
  for (const std::string key : {"Q", "K"}) {
    input(key, R > 1 ? Shape{b, T, R, 1, N} : Shape{b, T, 1, N}, narrow_);
    input(key + "_bias", R > 1 ? Shape{H, R, N} : Shape{H, N}, wide_);
  }
  input("V", {b, T, H, P}, narrow_);
  input("Z", {b, T, H, P}, narrow_);
  input("ADT", {b, H, T}, wide_, -decay, 0);
  input("DT", {b, H, T}, wide_, 0, 0.5);
  input("Trap", {b, H, T}, narrow_);
  input("D", {H}, wide_);
  // One row for all heads, as the layer gives it.
  input("Angles", {b, T, 1, N / 4}, narrow_);
  inputs_.back().view.shape[2] = H;
  inputs_.back().view.strides[2] = 0;
  if (R > 1) {
    for (const char* factor : {"MIMO_V", "MIMO_Z", "MIMO_Out"}) input(factor, {H, R, P}, wide_);
  }
  outputs_.push_back(make("out", {b, T, H, P}, narrow_, 0, 0));
}

void Workload::add_dense_scan() {
  const auto [name, profile, H, N, P, R, d, decay] = job_.model;
  const std::int64_t b = job_.batch, T = job_.tokens;
  input("x", {b, T, H, R, P}, narrow_);
  input("B", {b, T, H, R, N}, narrow_);
  input("C", {b, T, H, R, N}, narrow_);
  input("dt", {b, T, H}, wide_, 0, 0.5);
  input("adt", {b, T, H}, wide_, -decay, 0);
  input("lam", {b, T, H}, narrow_, 0, 1);
  input("theta", {b, T, H, N / 2}, narrow_);
  outputs_.push_back(make("out", {b, T, H, R, P}, narrow_, 0, 0));
}

void Workload::add_layer() {
  const auto [name, profile, H, N, P, R, d, decay] = job_.model;
  for (const char* norm : {"B_norm.weight", "C_norm.weight"}) input(norm, {N}, wide_);
  linear("in_proj", 2 * H * P + 2 * R * N + 3 * H + N / 4, d);
  linear("out_proj", d, H * P);
  input("B_bias", {H, R, N}, wide_);
  input("C_bias", {H, R, N}, wide_);
  input("dt_bias", {H}, wide_, -6, -2);
  input("D", {H}, wide_);
  if (R > 1) {
    for (const char* factor : {"mimo_x", "mimo_z", "mimo_o"}) input(factor, {H, R, P}, wide_);
  }
}

void Workload::add_dense_layer() {
  const auto [name, profile, H, N, P, R, d, decay] = job_.model;
  for (const char* norm : {"B_norm.weight", "C_norm.weight"}) input(norm, {N}, wide_);
  input("norm.weight", {d}, wide_);
  input("A_log", {H}, wide_, -3, 0);
  input("B_bias", {H, N, R}, wide_);
  input("C_bias", {H, N, R}, wide_);
  linear("dt_proj", H, d);
  linear("lam_proj", H, d);
  linear("theta_proj", H * (N / 2), d);
  linear("B_proj", H * R * N, d);
  linear("C_proj", H * R * N, d);
  linear("x_proj", d * R, d);
  linear("in_proj", d * R, d);
  linear("out_proj", d, d * R);
}

void Workload::add_selective_scan() {
  const auto [name, profile, H, N, P, R, d, decay] = job_.model;
  const std::int64_t b = job_.batch, T = job_.tokens, E = H * P;
  const bool first = profile == Profile::mamba1;
  const Shape values = first ? Shape{b, E, T} : Shape{b, T, H, P};
  input(first ? "u" : "x", values, narrow_);
  input("z", values, narrow_);
  input(first ? "delta" : "dt", first ? values : Shape{b, T, H}, narrow_, -4, 0);
  input("A", first ? Shape{E, N} : Shape{H}, wide_, -2 * decay, 0);
  input("D", {first ? E : H}, wide_);
  for (const char* key : {"B", "C"})
    input(key, first ? Shape{b, N, T} : Shape{b, T, 1, N}, narrow_);
  outputs_.push_back(make("out", values, narrow_, 0, 0));
}

void Workload::add_selective_layer() {
  const auto [name, profile, H, N, P, R, d, decay] = job_.model;
  const bool first = profile == Profile::mamba1;
  const std::int64_t E = H * P, channels = first ? E : E + 2 * N, rank = (d + 15) / 16;
  linear("in_proj", E + channels + (first ? 0 : H), d);
  linear("out_proj", d, E);
  input("conv1d.weight", {channels, 1, kConvolution}, narrow_);
  input("conv1d.bias", {channels}, narrow_);
  input("A_log", first ? Shape{E, N} : Shape{H}, wide_, 0, 2.7);
  input("D", {first ? E : H}, wide_);
  input(first ? "dt_proj.bias" : "dt_bias", {first ? E : H}, wide_, -6, -2);
  if (first) {
    linear("x_proj", rank + 2 * N, E);
    linear("dt_proj", E, rank);
  } else {
    input("norm.weight", {E}, wide_);
  }
  if (job_.path == MC_STEP) {
    state("initial_conv", "final_conv", {job_.batch, channels, kConvolution - 1}, narrow_);
  }
}

void Workload::add_gradients() {
  const auto like = [this](const mc_tensor& tensor) {
    const DLTensor& view = tensor.view;
    return make(std::string("grad_").append(tensor.name), {view.shape, view.shape + view.ndim},
                view.dtype, -1, 1);
  };
  const mc_tensor given = like(outputs_.front());
  outputs_.clear();
  for (const mc_tensor& tensor : inputs_) outputs_.push_back(like(tensor));
  inputs_.push_back(given);
}

void Workload::add_states() {
  const auto [name, profile, H, N, P, R, d, decay] = job_.model;
  const std::int64_t b = job_.batch;
  if (profile == Profile::mamba1) return state("initial_state", "last_state", {b, H * P, N}, wide_);
  if (profile == Profile::mamba2)
    return state("initial_states", "final_states", {b, H, P, N}, wide_);
  if (profile == Profile::dense) {
    state("initial_h", "final_h", {b, H, N, P}, wide_);
    state("initial_write", "final_write", {b, H, N, P}, wide_);
    return;
  }
  state("Input_Angle_State", "Final_Angle_State", {b, H, N / 4}, kF64);
  state("Input_SSM_State", "Final_SSM_State", {b, H, P, N}, wide_);
  state("Input_K_State", "Final_K_State", {b, R, H, N}, wide_);
  state("Input_V_State", "Final_V_State", {b, H, P}, narrow_);
}

}  // namespace mambacheck::bench

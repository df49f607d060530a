// A call to time: random tensors of the right names, shapes and types, behind the C ABI.
#pragma once

#include <mambacheck/abi.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

namespace mambacheck::bench {

enum class Profile : std::uint8_t { mamba1, mamba2, mamba3, dense };

// Mamba-1 has H * P channels.
struct Model {
  const char* name;
  Profile profile;
  std::int64_t H, N, P, R, d;
  double decay = 0.1;  // a scan's adt is uniform between -decay and 0
};

struct Job {
  Model model;
  mc_op op;
  mc_path path;
  mc_precision precision;  // f64, f32 or bf16
  std::int64_t batch, tokens;
  bool backward = false;
};

class Workload {
 public:
  explicit Workload(const Job& job);

  [[nodiscard]] mc_call call() const;
  // What no algorithm can avoid: writing and reading the state, and the linear maps. A backward
  // call counts three times that, as it goes forward too.
  [[nodiscard]] double flops() const;
  // Of all tensors. A state counts twice, as it is read and written.
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

 private:
  using Shape = std::vector<std::int64_t>;
  struct Storage {
    std::string name;
    Shape shape, strides;
    std::vector<std::byte> bytes;
  };

  mc_tensor make(const std::string& name, const Shape& shape, DLDataType type, double low,
                 double high);
  void input(const std::string& name, const Shape& shape, DLDataType type, double low = -1,
             double high = 1);
  void linear(const std::string& name, std::int64_t rows, std::int64_t columns);
  void state(const char* input_name, const char* output_name, const Shape& shape, DLDataType type);
  void add_scan();
  void add_dense_scan();
  void add_layer();
  void add_dense_layer();
  void add_selective_scan();
  void add_selective_layer();
  void add_states();
  void add_gradients();

  Job job_;
  DLDataType narrow_, wide_;  // of activations and weights, and of the rest
  std::mt19937 random_;
  std::vector<std::unique_ptr<Storage>> storage_;
  std::vector<mc_tensor> inputs_, outputs_;
  std::int64_t bytes_ = 0, weights_ = 0;
};

}  // namespace mambacheck::bench

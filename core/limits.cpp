#include "core/limits.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "core/case.hpp"
#include "core/error.hpp"

namespace mambacheck {
namespace {

using nlohmann::json;

double allowed_memory() {
  double allowed = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (double container = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> container)
    allowed = std::min(allowed, container);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_RSS}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      allowed = std::min(allowed, static_cast<double>(limit.rlim_cur));
  }
  return allowed;
}

class JsonInspector final : public json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return false;
  }

  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) throw InputError("the key '{}' is there twice", name);
    return true;
  }

 private:
  static constexpr std::size_t kDeepest = 32;

  bool enter() {
    if (keys_.size() == kDeepest) throw InputError("it is nested more than {} deep", kDeepest);
    keys_.emplace_back();
    return true;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
};

}  // namespace

void require_memory(double bytes, std::string_view job) {
  static const double allowed = allowed_memory();
  if (bytes > allowed) {
    throw InputError(
        "{} needs about {:.1f} GB of memory, and this process may use {:.1f} GB; use fewer rows, "
        "heads or tokens",
        job, bytes / 1e9, allowed / 1e9);
  }
}

Index checked_bytes(DType type, const Shape& shape) {
  Shape lengths = shape;
  std::erase(lengths, 0);
  if (element_count(lengths) > kMaxElements)
    throw InputError("its shape {} is too large; the limit is 2^33 elements", to_string(shape));
  return element_count(shape) * static_cast<Index>(info(type).bytes);
}

void add_zeros_if_absent(Tensors& tensors, const std::string& name, const Shape& shape) {
  if (tensors.contains(name)) return;
  require_memory(4.0 * element_count(shape), fmt::format("'{}' {}", name, to_string(shape)));
  tensors.try_emplace(name, DType::f32, shape);
}

void require_tame_json(std::string_view text) {
  constexpr double kBytesPerValue = 100;
  const auto values = std::ranges::count_if(text, [](char c) { return c == ',' || c == ':'; });
  require_memory(3.0 * text.size() + kBytesPerValue * values, "its JSON");
  JsonInspector inspector;
  json::sax_parse(text, &inspector);
}

}  // namespace mambacheck

#include "core/names.hpp"

#include "core/choose.hpp"

namespace mambacheck {
namespace {

constexpr auto kName = [](auto value) { return name(value); };

}  // namespace

std::string_view name(Op op) { return std::array{"scan", "layer"}.at(op); }
std::string_view name(Path path) { return std::array{"recurrent", "parallel", "step"}.at(path); }
std::string_view name(Precision precision) {
  return std::array{"f64", "f32", "tf32", "f16", "bf16"}.at(precision);
}

Op parse_op(std::string_view text) { return choose("op", text, kOps, kName); }
Path parse_path(std::string_view text) { return choose("path", text, kPaths, kName); }
Precision parse_precision(std::string_view text) {
  return choose("precision", text, kPrecisions, kName);
}

}  // namespace mambacheck

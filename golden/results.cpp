#include "golden/results.hpp"

#include <set>

#include "core/input_file.hpp"
#include "core/profiles/in_out.hpp"
#include "golden/formats/archive.hpp"
#include "golden/formats/npy.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;

// Its shape is the case's, so its size gives its type.
Tensor read_raw(const fs::path& path, const TensorSpec& spec, const Contract& contract) {
  InputFile file(path);
  const std::uint64_t count = element_count(spec.shape());
  for (const DType type : {DType::f64, DType::f32, contract.narrow}) {
    if (file.size() != count * info(type).bytes) continue;
    Tensor tensor(type, spec.shape());
    file.read(tensor.bytes());
    return tensor;
  }
  const bool narrow = info(contract.narrow).bytes < 4;
  throw InputError("it has {} bytes; expected {} values {} of F64 or F32{}{}", file.size(), count,
                   to_string(spec.shape()), narrow ? " or " : "",
                   narrow ? info(contract.narrow).name : "");
}

Archive read_results(const fs::path& path, const Layout& wanted, const Contract& contract) {
  if (path.extension() == ".npy") return {{{"out", read_npy(path).tensor}}, {}};
  Archive archive = path.extension() == ".bin" ? Archive() : read_archive(path);
  for (const TensorSpec& spec : wanted) {
    const bool itself = path.extension() == ".bin" && spec.name == "out";
    const fs::path raw = itself ? path : path / (spec.name + ".bin");
    if (!fs::exists(raw)) continue;
    blaming(raw.filename().string(), [&] {
      if (!archive.tensors.emplace(spec.name, read_raw(raw, spec, contract)).second)
        throw InputError("there is a {}.npy too; keep one", spec.name);
    });
  }
  return archive;
}

}  // namespace

ResultsFolder::ResultsFolder(fs::path path, const std::vector<Source>& sources)
    : path_(std::move(path)), single_(sources.size() == 1) {
  if (!fs::exists(path_)) throw InputError("--results: {} does not exist", path_.string());
  if (!single_ && !fs::is_directory(path_))
    throw InputError("--results: {} must be a folder, as there are {} cases", path_.string(),
                     sources.size());
  std::set<std::string> names;
  for (const Source& source : sources) {
    if (!names.insert(source.name).second)
      throw InputError("--results: two cases are named {}; verify them apart", source.name);
  }
}

std::optional<fs::path> ResultsFolder::find(const Source& source) const {
  if (!fs::is_directory(path_)) return path_;
  std::optional<fs::path> found;
  for (const char* extension : {"", ".safetensors", ".npz", ".npy", ".bin"}) {
    const fs::path path = path_ / (source.name + extension);
    if (!fs::exists(path)) continue;
    if (found)
      throw InputError("both {} and {} are there; keep one", found->string(), path.string());
    found = path;
  }
  return found || !single_ ? found : path_;
}

std::string ResultsFolder::places(const Source& source) const {
  if (const auto found = find(source); found && (*found != path_ || !fs::is_directory(path_)))
    return found->string();
  return fmt::format(
      "{}: a .safetensors or .npz of that name, or a folder with NAME.npy or NAME.bin",
      (path_ / source.name).string());
}

CaseFile ResultsFolder::read(const Source& source, const Metadata& flags) const {
  const CaseFile golden = interpret(source.read(), flags, PrecisionFrom::declaration);
  Layout wanted;
  for (const Case& pass : golden.problem.passes()) {
    for (const TensorSpec& spec : pass.layout()) {
      if (spec.is_result()) wanted.push_back(spec);
    }
  }
  const bool in_out = wants_in_out(golden.metadata);
  if (in_out) require_in_out(golden.problem);
  const std::optional<fs::path> path = find(source);
  CaseFile paired = blaming(path.value_or(path_).string(), [&] {
    Archive theirs = path ? read_results(*path, wanted, golden.contract) : Archive();
    // A case's own results would always pass.
    const std::string limits = std::string("out").append(kAllowedErrorSuffix);
    if (theirs.tensors.contains(limits) || (path && fs::exists(*path / (limits + ".bin"))))
      throw InputError("this is a golden case, with the reference's results; expected only yours");
    for (const TensorSpec& spec : wanted) {
      const auto flat = theirs.tensors.find(spec.name);
      if (flat == theirs.tensors.end()) continue;
      const Shape& shape = flat->second.shape();
      if (shape == Shape{element_count(spec.shape())} ||
          (in_out && shape == to_in_out(spec).shape()))
        flat->second = flat->second.reshaped(spec.shape());
    }
    Archive both{golden.problem.inputs, golden.metadata};
    both.tensors.merge(theirs.tensors);
    both.metadata.erase("path");
    for (const char* key : {"contract", "path"}) {
      if (theirs.metadata.contains(key)) both.metadata[key] = theirs.metadata.at(key);
    }
    CaseFile file = interpret(std::move(both), flags, PrecisionFrom::declaration);
    for (const auto& item : file.problem.inputs) {
      if (!golden.problem.inputs.contains(item.first))
        throw InputError("it has the input '{}', which the case does not", item.first);
    }
    return file;
  });
  for (const TensorSpec& spec : wanted) {
    const bool expected = golden.results.contains(spec.name) || spec.name == "out";
    if (expected && !paired.results.contains(spec.name) && element_count(spec.shape()) > 0)
      paired.missing.push_back(spec.name);
  }
  return paired;
}

}  // namespace mambacheck

#include "golden/case_file.hpp"

#include <cmath>

#include "core/error.hpp"
#include "core/profiles/in_out.hpp"
#include "core/text.hpp"
#include "golden/formats/archive.hpp"
#include "golden/intermediates.hpp"

namespace mambacheck {
namespace {

std::optional<std::string> lookup(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::nullopt : std::optional(found->second);
}

std::string required(const Metadata& metadata, std::string_view key, std::string_view example) {
  const auto value = lookup(metadata, key);
  if (!value)
    throw InputError("the metadata has no '{0}'; give it with a flag, such as --{0} {1}", key,
                     example);
  return *value;
}

void check_version(const Metadata& metadata) {
  const auto text = lookup(metadata, "format_version");
  const int version = text ? parse_number<int>(*text).value_or(0) : kFormatVersion;
  if (version < 1 || version > kFormatVersion) {
    throw InputError("its format_version is '{}'; this mambacheck reads up to {}", *text,
                     kFormatVersion);
  }
}

double parse_eps(const std::string& text) {
  const double eps = parse_number<double>(text).value_or(0);
  if (!(eps > 0) || std::isinf(eps))
    throw InputError("eps is '{}'; expected a positive number", text);
  return eps;
}

Index parse_groups(const std::string& text) {
  const Index groups = parse_number<Index>(text).value_or(0);
  if (groups < 1) throw InputError("groups is '{}'; expected a positive whole number", text);
  return groups;
}

Precision precision_of_inputs(const Case& problem) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.quantity != Quantity::value && spec.quantity != Quantity::layer_input) continue;
    for (const Precision precision : kPrecisions) {
      if (default_contract(precision).narrow == problem.inputs.at(spec.name).type())
        return precision;
    }
  }
  throw std::logic_error("a profile without activations");
}

// What a model's state dict puts before the names of its one mixer, such as
// "backbone.layers.3.mixer.".
std::string find_prefix(const Tensors& tensors) {
  constexpr std::string_view kName = "in_proj.weight";
  std::vector<std::string> prefixes;
  for (const auto& [name, tensor] : tensors) {
    if (name == kName) return {};
    if (!name.ends_with(kName)) continue;
    const std::string prefix = name.substr(0, name.size() - kName.size());
    if (prefix.ends_with('.')) prefixes.push_back(prefix);
  }
  if (prefixes.size() > 1) {
    throw InputError("it has the weights of {} layers; say which was run, as with --prefix {}",
                     prefixes.size(), prefixes[0]);
  }
  return prefixes.empty() ? "" : prefixes[0];
}

void strip_prefix(Tensors& tensors, std::string prefix) {
  if (prefix.empty()) return;
  if (!prefix.ends_with('.')) prefix += '.';  // or layer 1 would take in layer 10
  Tensors stripped;
  for (const auto& [name, tensor] : tensors) {
    const std::string rest = name.starts_with(prefix) ? name.substr(prefix.size()) : name;
    if (!stripped.emplace(rest, tensor).second)
      throw InputError("it has both '{0}' and '{1}{0}'; keep one", rest, prefix);
  }
  tensors = std::move(stripped);
}

}  // namespace

CaseFile interpret(Archive archive, const Metadata& flags, PrecisionFrom precision_from) {
  Metadata& metadata = archive.metadata;
  check_version(metadata);
  // A contract is declared for one precision.
  if (flags.contains("precision") && lookup(flags, "precision") != lookup(metadata, "precision"))
    metadata.erase("contract");
  for (const auto& [key, value] : flags) metadata.insert_or_assign(key, value);

  const auto prefix = lookup(metadata, "prefix");
  strip_prefix(archive.tensors, prefix ? *prefix : find_prefix(archive.tensors));
  metadata.erase("prefix");

  if (is_in_out(archive.tensors) &&
      metadata.try_emplace("profile", "mamba1").first->second == "mamba1") {
    archive.tensors = blaming(fmt::format("in the layout {}", kInOutLayout),
                              [&] { return from_in_out(std::move(archive.tensors)); });
    if (!flags.contains("layout")) metadata["layout"] = kInOutLayout;
  }

  const Profile& profile = parse_profile(required(metadata, "profile", "mamba3"));
  const Op op = parse_op(
      lookup(metadata, "op").value_or(archive.tensors.contains("input") ? "layer" : "scan"));
  const bool declared =
      metadata.contains("precision") || precision_from == PrecisionFrom::declaration;
  const Precision precision =
      declared ? parse_precision(required(metadata, "precision", "bf16")) : MC_F64;
  std::optional<Path> path;
  if (const auto text = lookup(metadata, "path")) path = parse_path(*text);

  std::erase_if(archive.tensors, [](const auto& item) {
    return item.first.ends_with(kAllowedErrorSuffix) || item.first.starts_with(kIntermediatePrefix);
  });
  const auto groups = lookup(metadata, "groups");
  auto [problem, results, unused] = blaming(fmt::format("as a {} {}", profile.name, name(op)), [&] {
    return sort_tensors(profile, op, archive.tensors, groups ? parse_groups(*groups) : 0);
  });
  Tensors extras;
  for (const std::string& name : unused) extras.insert(archive.tensors.extract(name));
  problem.precision = declared ? precision : precision_of_inputs(problem);
  const auto eps = lookup(metadata, "eps");
  problem.eps = eps ? parse_eps(*eps) : profile.default_eps(problem.precision);
  const Contract contract =
      parse_contract(problem.precision, lookup(metadata, "contract").value_or(""));
  return {std::move(problem),  std::move(results), std::move(unused), contract, path,
          std::move(metadata), std::move(extras)};
}

CaseFile read_case_file(const std::filesystem::path& path, const Metadata& flags,
                        PrecisionFrom precision_from) {
  return blaming(path.string(),
                 [&] { return interpret(read_archive(path), flags, precision_from); });
}

bool wants_in_out(const Metadata& metadata) { return lookup(metadata, "layout") == kInOutLayout; }

Archive archive_of(const Case& problem, Path path, const Contract& contract, Metadata metadata) {
  if (wants_in_out(metadata)) require_in_out(problem);
  // These describe the results that the file had.
  for (const char* key : {"contract", "implementation", "bits", "format_version", "checksum"})
    metadata.erase(key);
  metadata["profile"] = problem.profile->name;
  metadata["op"] = name(problem.op);
  metadata["precision"] = name(problem.precision);
  metadata["path"] = name(path);
  if (problem.op == MC_LAYER) metadata["eps"] = fmt::format("{}", problem.eps);
  // Shapes alone do not separate G from N there.
  if (problem.op == MC_LAYER && problem.profile->name == "mamba2")
    metadata["groups"] = std::to_string(problem.sizes.G);
  if (const std::string terms = changed_terms(contract); !terms.empty())
    metadata["contract"] = terms;
  return {problem.inputs, std::move(metadata)};
}

}  // namespace mambacheck

// A file as a case: its metadata, with flags in their place, and its sorted tensors.
#pragma once

#include <optional>

#include "core/case.hpp"
#include "core/safetensors.hpp"

namespace mambacheck {

inline constexpr int kFormatVersion = 1;
inline constexpr const char* kAllowedErrorSuffix = ".allowed_error";

struct CaseFile {
  Case problem;
  Tensors results;
  std::vector<std::string> unused;
  Contract contract;
  std::optional<Path> path;
  Metadata metadata;
  Tensors extras;                         // the unused tensors, which may explain a failure
  std::vector<std::string> missing = {};  // results that its golden case has, if it is paired
};

// To judge results, the precision must be declared. To compute them, the inputs' type will do.
enum class PrecisionFrom : std::uint8_t { declaration, declaration_or_inputs };

// `flags` supply or override metadata.
CaseFile interpret(Archive archive, const Metadata& flags, PrecisionFrom precision_from);
// An InputError names the file.
CaseFile read_case_file(const std::filesystem::path& path, const Metadata& flags,
                        PrecisionFrom precision_from);

// A case's inputs, and the metadata that reads them back. What else the user's metadata says is
// kept.
Archive archive_of(const Case& problem, Path path, const Contract& contract,
                   Metadata metadata = {});

// Whether the metadata asks for tensors to be written in the layout of core/profiles/in_out.hpp.
bool wants_in_out(const Metadata& metadata);

}  // namespace mambacheck

// Refuses what is too large, before the kernel has to kill the process. docs/limits.md has them
// all.
#pragma once

#include <string_view>

#include "core/tensor.hpp"

namespace mambacheck {

// Each throws an InputError.

// By what the machine, its container and `ulimit` allow. The message names the job.
void require_memory(double bytes, std::string_view job);

// The size of a tensor that a file describes. An axis of length 0 does not excuse the others, so no
// product of its sizes can overflow.
Index checked_bytes(DType type, const Shape& shape);

// For a state that a file leaves out.
void add_zeros_if_absent(Tensors& tensors, const std::string& name, const Shape& shape);

// To be called before a text is parsed as JSON, since the library copies by recursion, needs many
// times the text's memory, and keeps the last of two equal keys. Syntax is left to the parser.
void require_tame_json(std::string_view text);

}  // namespace mambacheck

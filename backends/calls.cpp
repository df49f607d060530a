#include "backends/calls.hpp"

#include "core/choose.hpp"

namespace mambacheck {
namespace {

using Named = std::pair<std::string_view, Placement>;

constexpr std::array<Named, 8> kPlacements = {{
    {"compact", Placement::compact},
    {"padded", Placement::padded},
    {"scattered", Placement::scattered},
    {"odd_strides", Placement::odd_strides},
    {"broadcast", Placement::broadcast},
    {"fenced", Placement::fenced},
    {"far_tokens", Placement::far_tokens},
    {"far_rows", Placement::far_rows},
}};

}  // namespace

std::span<const Named> placements() { return kPlacements; }

std::string to_string(const Calls& calls) {
  std::vector<std::string> words;
  for (const auto& [word, placement] : kPlacements) {
    if (placement == calls.placement && placement != Placement::compact) words.emplace_back(word);
  }
  for (const Piece& piece : calls.before)
    words.push_back(fmt::format("{}{}", name(piece.path), piece.tokens));
  return join(words, ",");
}

Calls parse_calls(std::string_view text) {
  Calls calls;
  if (text.empty()) return calls;
  for (const std::string_view word : split(text, ',')) {
    const std::size_t digits = word.find_first_of("0123456789");
    if (digits == std::string_view::npos) {
      calls.placement = choose("layout", word, kPlacements, &Named::first).second;
      continue;
    }
    const Index tokens = parse_number<Index>(word.substr(digits)).value_or(0);
    if (tokens < 1 || tokens > kMaxElements)
      throw InputError("expected a path and its tokens, such as step3, not '{}'", word);
    calls.before.push_back({parse_path(word.substr(0, digits)), tokens});
  }
  return calls;
}

}  // namespace mambacheck

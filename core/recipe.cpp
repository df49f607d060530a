#include "core/recipe.hpp"

#include <algorithm>

#include "core/case.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace mambacheck {
namespace {

struct Length {
  char letter;
  Index Sizes::*value;
  bool shown_at_zero = true;
};

constexpr std::array<Length, 12> kLengths = {{{'b', &Sizes::b},
                                              {'T', &Sizes::T},
                                              {'H', &Sizes::H},
                                              {'G', &Sizes::G},
                                              {'N', &Sizes::N},
                                              {'P', &Sizes::P},
                                              {'R', &Sizes::R},
                                              {'S', &Sizes::S},
                                              {'d', &Sizes::d, false},
                                              {'K', &Sizes::K, false},
                                              {'r', &Sizes::step_rank, false},
                                              {'n', &Sizes::members, false}}};

struct Feature {
  std::string_view name;
  bool Sizes::*value;
};

constexpr auto kFeatures = std::to_array<Feature>({{"mimo", &Sizes::mimo},
                                                   {"gate", &Sizes::gate},
                                                   {"skip", &Sizes::skip},
                                                   {"outnorm", &Sizes::output_norm},
                                                   {"resumed", &Sizes::resumed},
                                                   {"shared", &Sizes::shared_angles},
                                                   {"chanskip", &Sizes::channel_skip},
                                                   {"nobias", &Sizes::unbiased},
                                                   {"linbias", &Sizes::linear_bias},
                                                   {"grad", &Sizes::gradients},
                                                   {"gradstate", &Sizes::state_gradients}});

void apply(std::string_view word, Sizes& sizes) {
  std::vector<std::string> features;
  for (const Feature& feature : kFeatures) {
    if (word == feature.name) {
      sizes.*feature.value = true;
      return;
    }
    features.emplace_back(feature.name);
  }
  for (const Length& length : kLengths) {
    if (!word.starts_with(length.letter)) continue;
    if (const auto number = parse_number<Index>(word.substr(1))) {
      sizes.*length.value = *number;
      return;
    }
  }
  throw InputError(
      "unknown size '{}'; expected one of b T H G N P R S d K r n with a number, or {}", word,
      join(features));
}

}  // namespace

std::string to_string(const Sizes& sizes) {
  std::vector<std::string> words;
  for (const Length& length : kLengths) {
    if (length.shown_at_zero || sizes.*length.value != 0) {
      words.push_back(fmt::format("{}{}", length.letter, sizes.*length.value));
    }
  }
  for (const Feature& feature : kFeatures) {
    if (sizes.*feature.value) words.emplace_back(feature.name);
  }
  return join(words, ",");
}

Sizes parse_sizes(std::string_view text, Sizes sizes) {
  for (const std::string_view word : split(text, ',')) apply(word, sizes);
  return sizes;
}

std::string id(const Recipe& r) {
  return fmt::format("{}/{}/{}/{}/{}/{}/{}{}{}", r.profile->name, name(r.op), name(r.path),
                     name(r.precision), to_string(r.sizes), r.regime, r.seed,
                     r.calls.empty() ? "" : "/", r.calls);
}

Recipe parse_recipe(std::string_view id) {
  const auto parts = split(id, '/');
  const auto seed = parts.size() > 6 ? parse_number<std::uint64_t>(parts[6]) : std::nullopt;
  if (parts.size() > 8 || !seed) {
    throw InputError("expected profile/op/path/precision/sizes/regime/seed, not '{}'", id);
  }
  Recipe r{&parse_profile(parts[0]),
           parse_op(parts[1]),
           parse_path(parts[2]),
           parse_precision(parts[3]),
           parse_sizes(parts[4]),
           std::string(parts[5]),
           *seed,
           parts.size() > 7 ? std::string(parts[7]) : ""};
  r.sizes = r.profile->fit(r.op, r.sizes);
  validate(*r.profile, r.op, r.sizes);
  return r;
}

}  // namespace mambacheck

#include "properties/adapt.hpp"

#include <algorithm>
#include <set>

#include "backends/execute.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "properties/generate.hpp"

namespace mambacheck {
namespace {

// Sizes as a case id spells them: a letter with its number, or an option with none.
using Words = std::map<std::string, std::string>;

Words words_of(const Sizes& sizes) {
  Words words;
  const std::string text = to_string(sizes);
  for (const std::string_view word : split(text, ',')) {
    const std::size_t digits = std::min(word.find_first_of("0123456789"), word.size());
    words.emplace(word.substr(0, digits), word.substr(digits));
  }
  return words;
}

// `sizes`, with that one word as `model` has it or lacks it.
Sizes with_word(const Sizes& sizes, const std::string& key, const Words& model) {
  Words words = words_of(sizes);
  words.erase(key);
  if (model.contains(key)) words.emplace(key, model.at(key));
  std::vector<std::string> parts;
  for (const auto& [name, number] : words) parts.push_back(name + number);
  return parse_sizes(join(parts, ","));
}

// The order matters: a size comes after those that bound it.
std::vector<std::string> keys_of(const Sizes& a, const Sizes& b) {
  std::vector<std::string> keys = {"N", "P", "S", "H", "G", "R"};
  for (const Sizes& sizes : {a, b}) {
    for (const auto& word : words_of(sizes)) {
      if (word.first != "T" && std::ranges::count(keys, word.first) == 0)
        keys.push_back(word.first);
    }
  }
  return keys;
}

// Python code may decline only once it is called, but asking is far cheaper.
enum class Inquiry : std::uint8_t { ask, run };

// What a backend takes, for one profile, op, path, precision and direction.
class Domain {
 public:
  Domain(Backend& backend, Recipe recipe, Inquiry inquiry)
      : backend_(backend), probe_(std::move(recipe)), inquiry_(inquiry), base_(find_base()) {
    if (base_) token_multiple_ = find_token_multiple();
  }

  std::optional<Sizes> nearest(Sizes wanted) {
    if (!base_) return std::nullopt;
    // Causality and streaming cut a case at thirds, which must be whole chunks too.
    const Index multiple = token_multiple_ > 1 ? 3 * token_multiple_ : 1;
    wanted.T = (wanted.T + multiple - 1) / multiple * multiple;
    if (takes(wanted)) return fit(wanted);

    Sizes sizes = approach(wanted);
    if (sizes.N * sizes.P > wanted.N * wanted.P && wanted.H > 2) {  // or it would take too long
      wanted.H = 2;
      wanted.G = std::min<Index>(wanted.G, 2);
      sizes = approach(wanted);
    }
    for (Sizes longer = sizes; wanted.T > 0; wanted.T /= 2) {
      longer.T = wanted.T;
      if (takes(longer)) return longer;
    }
    return sizes;
  }

 private:
  [[nodiscard]] Sizes fit(const Sizes& sizes) const {
    return probe_.profile->fit(probe_.op, sizes);
  }

  // From the base, takes over each of the wanted sizes that the backend will have.
  Sizes approach(const Sizes& wanted) {
    const Words model = words_of(wanted);
    Sizes sizes = *base_;
    for (const std::string& key : keys_of(wanted, sizes)) {
      const Sizes trial = fit(with_word(sizes, key, model));
      if (takes(trial)) sizes = trial;
    }
    return sizes;
  }

  // Any sizes at all that it takes, among those that kernels are built for.
  std::optional<Sizes> find_base() {
    const std::string usual = backend_.usual_sizes();
    for (const char* options : {"gate,skip", "b1", "gate,skip,outnorm", "gate,skip,R4"}) {
      for (const char* tokens : {"T16", "T256"}) {
        for (const char* widths :
             {"N16,P16,S4", "N32,P32,S16", "N64,P64,S16", "N128,P64,S32", "N128,P128,S64"}) {
          Sizes sizes = parse_sizes(fmt::format("H2,{},{},{}", options, tokens, widths));
          sizes.gradients = probe_.sizes.gradients;
          if (!usual.empty()) sizes = parse_sizes(usual, sizes);
          if (takes(sizes)) return fit(sizes);
        }
      }
    }
    return std::nullopt;
  }

  Index find_token_multiple() {
    for (Index multiple = 1; multiple <= 256; multiple *= 2) {
      Sizes sizes = *base_;
      sizes.T = multiple == 1 ? 17 : 3 * multiple;
      if (takes(sizes)) return multiple;
    }
    return 1;
  }

  bool takes(const Sizes& sizes) {
    Recipe recipe = probe_;
    recipe.sizes = fit(sizes);
    recipe.regime = "typical";
    const auto [answer, is_new] = answers_.try_emplace(to_string(recipe.sizes), false);
    if (!is_new) return answer->second;
    try {
      validate(*recipe.profile, recipe.op, recipe.sizes);
    } catch (const InputError&) {
      return false;
    }
    if (recipe.path == MC_STEP) recipe.sizes.T = 1, recipe.sizes.members = 0;
    if (!is_supported(backend_, recipe)) return false;
    try {
      if (inquiry_ == Inquiry::run) execute(backend_, generate(recipe), recipe.path);
    } catch (const Declined&) {
      return false;
    } catch (const BackendFailure&) {
      // It took the call. The case will show what then went wrong.
    }
    return answer->second = true;
  }

  Backend& backend_;
  Recipe probe_;
  Inquiry inquiry_;
  std::map<std::string, bool> answers_;
  std::optional<Sizes> base_;
  Index token_multiple_ = 1;
};

std::string domain_name(Recipe recipe) {
  recipe.sizes = {.gradients = recipe.sizes.gradients};
  recipe.regime.clear();
  recipe.seed = 0;
  return id(recipe);
}

}  // namespace

bool is_supported(Backend& backend, const Recipe& recipe) {
  Case outline{recipe.profile,
               recipe.op,
               recipe.precision,
               recipe.sizes,
               recipe.profile->default_eps(recipe.precision),
               {}};
  if (recipe.path == MC_STEP) outline.sizes.T = 1, outline.sizes.members = 0;
  // Only the tensors' types matter to supports(), so they are empty.
  for (const TensorSpec& spec : outline.layout()) {
    if (!spec.is_result())
      outline.inputs.emplace(spec.name, Tensor(spec.type(default_contract(recipe.precision)), {0}));
  }
  for (const bool with_state : {true, false}) {
    try {
      backend.supports({outline, recipe.path, with_state});
    } catch (const Declined&) {
      continue;
    } catch (const BackendFailure&) {
    }
    return true;
  }
  return false;
}

std::vector<CaseRecord> run_adapted(std::span<const CaseRecord> records, Backend& backend,
                                    Oracle& oracle) {
  std::vector<PlannedCase> skipped;
  std::set<std::string> tried;
  for (const CaseRecord& record : records) {
    tried.insert(record.id());
    if (record.outcome.verdict() == Verdict::skipped && record.outcome.skipped != kNoBackward)
      skipped.push_back({&parse_property(record.property), record.recipe});
  }

  std::vector<CaseRecord> judged;
  for (const Inquiry inquiry : {Inquiry::ask, Inquiry::run}) {
    std::map<std::string, Domain> domains;
    std::map<std::string, PlannedCase> originals;  // by the id of the case that stands in
    std::vector<PlannedCase> adapted, left;
    for (const PlannedCase& planned : skipped) {
      Recipe recipe = planned.recipe;
      recipe.sizes.gradients = planned.property->backward;
      Domain& domain =
          domains.try_emplace(domain_name(recipe), backend, recipe, inquiry).first->second;
      const std::optional<Sizes> sizes = domain.nearest(recipe.sizes);
      if (!sizes) continue;
      PlannedCase fitted = planned;
      fitted.recipe.sizes = *sizes;
      fitted.recipe.sizes.gradients = planned.recipe.sizes.gradients;
      if (tried.insert(case_id(fitted)).second) {
        originals.emplace(case_id(fitted), planned);
        adapted.push_back(fitted);
      } else {
        left.push_back(planned);
      }
    }
    auto again = run_plan(adapted, std::array{&backend}, oracle);
    for (CaseRecord& record : again[0]) {
      if (record.outcome.verdict() == Verdict::skipped) {
        left.push_back(originals.at(record.id()));
      } else {
        record.outcome.notes.emplace_back("stands in for a skipped case, at sizes that it takes");
        judged.push_back(std::move(record));
      }
    }
    skipped = std::move(left);
  }
  return judged;
}

}  // namespace mambacheck

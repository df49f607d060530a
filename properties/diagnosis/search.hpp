// Looks for the choice that a subject's results came from.
//
// Several conventions usually differ at once, and then no single change brings the results much
// closer. But the first token of a sequence shows only some conventions, is cheap, and can be
// fitted exactly. So the search goes from one token to a few, and then to a few dozen, each time
// best first, and starting from what the shorter probe found.
#pragma once

#include <deque>

#include "properties/diagnosis/probe.hpp"

namespace mambacheck::diagnosis {

struct Move {
  const Convention* convention;
  Choice choice;
  const Convention* undone = nullptr;  // whose difference this one takes the place of
};

class Search {
 public:
  Search(const Subject& whole, const Variants& variants, const Contract& contract);

  [[nodiscard]] const Conventions& conventions() const { return conventions_; }
  [[nodiscard]] const Choice& own() const { return own_; }
  // The longest of the probes that the search starts with.
  [[nodiscard]] const Subject& sample() const { return probes_[first_probes_ - 1].subject(); }

  Choice run(const std::vector<Choice>& hints);
  // For a choice that is right only before some token: tries state lost there, and slow effects.
  Choice refine_from(Index token, const Choice& choice);
  // For a choice that gives the right "out", but not the right states.
  Choice refine_states(const Choice& choice);

  // The moves that the last probe cannot tell from a choice.
  std::vector<Move> rivals(const Choice& choice);
  // Of a choice that does not explain everything, the part that there is good evidence for.
  Choice supported_part(const Choice& choice);

 private:
  [[nodiscard]] std::vector<Move> moves(const Choice& choice) const;
  [[nodiscard]] double complexity(const Choice& choice) const;
  // The moves that put one difference in the place of another.
  [[nodiscard]] std::vector<Move> exchanges(const Choice& choice) const;
  // The moves that change two conventions of one group.
  [[nodiscard]] std::vector<Move> double_moves(const Choice& choice) const;
  // Those that do no great harm to a choice on the shorter probes, measured.
  std::vector<Move> harmless(std::size_t level, const Choice& choice, std::vector<Move> all);
  std::vector<Choice> explore(std::size_t level, const std::vector<Choice>& seeds, double budget);
  Choice polish(std::size_t level, Choice choice);

  const Subject& whole_;
  const Variants& variants_;
  Contract contract_;
  Conventions conventions_;
  Choice own_;
  std::deque<Probe> probes_;  // by length
  std::size_t first_probes_;
  double spent_ = 0;
};

}  // namespace mambacheck::diagnosis

#pragma once

#include <memory>

#include "core/sampling/constraint.hpp"
#include "core/text/grammar/lexicon.hpp"

namespace tenon::grammar {

/// Holds a reply to a rule. A token that only the rule's unusual texts allow is left to a model
/// that gives it a probability of 0.9999 or more. The lexicon and the grammar must outlive the
/// constraint.
std::unique_ptr<Constraint> make_constraint(const Lexicon& lexicon, const Grammar& grammar,
                                            Rule root);

}  // namespace tenon::grammar

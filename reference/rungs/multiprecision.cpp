#include "reference/numbers/multiprecision.hpp"

#include "reference/rungs/rung.hpp"

template struct mambacheck::reference::Rung<mambacheck::reference::Multiprecision>;

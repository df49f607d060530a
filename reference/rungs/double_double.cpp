#include "reference/rungs/rung.hpp"

template struct mambacheck::reference::Rung<mambacheck::reference::DoubleDouble>;

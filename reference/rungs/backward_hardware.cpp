#include "reference/rungs/backward_rung.hpp"

template struct mambacheck::reference::Backward<double>;
template struct mambacheck::reference::Backward<mambacheck::reference::DoubleDouble>;

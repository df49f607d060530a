// None of these overflows or cancels, whatever the argument.
#pragma once

#include "reference/numbers/math.hpp"

namespace mambacheck::reference {

template <class T>
T sigmoid(const T& x) {
  const T small = Math<T>::exp(-Math<T>::abs(x));
  return Math<T>::by_sign(x, small, T(1)) / (small + 1.0);
}

template <class T>
T silu(const T& x) {
  return x * sigmoid(x);
}

template <class T>
T softplus(const T& x) {
  return Math<T>::by_sign(x, T(0), x) + Math<T>::log1p(Math<T>::exp(-Math<T>::abs(x)));
}

// 1 + x from 0 up, and 1 / (1 - x) below.
template <class T>
T heavy_tail(const T& x) {
  const T rise = Math<T>::abs(x) + 1.0;
  return Math<T>::by_sign(x, T(1) / rise, rise);
}

}  // namespace mambacheck::reference

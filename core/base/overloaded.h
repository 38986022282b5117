#ifndef JAGFEED_CORE_BASE_OVERLOADED_H_
#define JAGFEED_CORE_BASE_OVERLOADED_H_

namespace jagfeed {

// A visitor for std::visit, made of a lambda for each alternative.
template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_OVERLOADED_H_

#ifndef JAGFEED_CORE_BASE_DESCRIPTOR_H_
#define JAGFEED_CORE_BASE_DESCRIPTOR_H_

#include <unistd.h>

#include <sys/resource.h>
#include <utility>

namespace jagfeed {

// Owns a file descriptor. A negative one is none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(number_);
  }

  bool valid() const { return number_ >= 0; }
  int get() const { return number_; }
  // Gives up ownership, and returns the number.
  int Release() { return std::exchange(number_, -1); }

  // Whether it lies in the last `1 / fraction` of the process's limit. Linux
  // gives out the lowest free number, so users that refuse such a descriptor
  // leave that share to the others, and nobody has to count.
  bool IsInLast(int fraction) const {
    rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<rlim_t>(number_) >=
           limit.rlim_cur - limit.rlim_cur / fraction;
  }

 private:
  int number_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_DESCRIPTOR_H_

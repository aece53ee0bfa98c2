// A vector of bounded size that needs no heap, for shapes and for the embedded
// core.

#ifndef NPUREF_BASE_FIXED_VECTOR_H_
#define NPUREF_BASE_FIXED_VECTOR_H_

#include <algorithm>
#include <initializer_list>

namespace npuref {

// A vector of plain values that never touches the heap. Growing it past
// `kCapacity` is the caller's error: check `full()` where input decides the
// size.
template <typename T, int kCapacity>
class FixedVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  // Leaves the unused items uninitialised, and copies skip them.
  FixedVector() {}  // NOLINT(modernize-use-equals-default)
  FixedVector(int size, const T& value) : size_(size) {
    std::fill_n(items_, size, value);
  }
  FixedVector(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }
  FixedVector(const FixedVector& other) { *this = other; }
  FixedVector& operator=(const FixedVector& other) {
    if (this == &other) return *this;
    size_ = other.size_;
    std::copy_n(other.items_, size_, items_);
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == kCapacity; }

  T& operator[](int i) { return items_[i]; }
  const T& operator[](int i) const { return items_[i]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }

  void push_back(const T& item) { items_[size_++] = item; }
  void pop_back() { --size_; }
  void erase(int i) {
    std::copy(begin() + i + 1, end(), begin() + i);
    --size_;
  }

  friend bool operator==(const FixedVector& a, const FixedVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  int size_ = 0;
  T items_[kCapacity];
};

}  // namespace npuref

#endif  // NPUREF_BASE_FIXED_VECTOR_H_

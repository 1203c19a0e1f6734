#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

namespace mx {

/// A vector whose first `N` elements need no allocation. Shapes and operand lists are made for
/// every operator call, where an allocation would cost as much as the arithmetic.
template <class T, size_t N = 4>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): "= default" would zero the buffer
  // These delegate, so that the destructor runs if copying an element fails.
  explicit SmallVector(size_t count, const T& value = T()) : SmallVector() { resize(count, value); }
  SmallVector(std::initializer_list<T> items) : SmallVector() { append(items.begin(), items.end()); }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    append(first, last);
  }
  SmallVector(const SmallVector& other) : SmallVector() { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return *place_of(index); }
  const T& operator[](size_t index) const { return *place_of(index); }
  T& back() { return *place_of(size_ - 1); }
  const T& back() const { return *place_of(size_ - 1); }

  void push_back(T value) {
    reserve(size_ + 1);
    std::construct_at(end(), std::move(value));
    ++size_;
  }
  void pop_back() {
    std::destroy_at(&back());
    --size_;
  }
  template <class Iterator>
  void append(Iterator first, Iterator last) {
    reserve(size_ + std::distance(first, last));
    for (; first != last; ++first, ++size_) std::construct_at(end(), *first);
  }
  void insert_at(size_t index, T value) {
    push_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
  }
  void erase_at(size_t index) {
    std::move(begin() + index + 1, end(), begin() + index);
    pop_back();
  }
  void resize(size_t count, const T& value = T()) {
    while (size_ > count) pop_back();
    while (size_ < count) push_back(value);
  }
  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }

  T* place_of(size_t index) const {
    assert(index < size_);  // AddressSanitizer cannot see a slip inside the local buffer
    return data_ + index;
  }

  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]]
      grow(std::max(count, 2 * capacity_));
  }

  [[gnu::noinline]] void grow(size_t capacity) {
    T* grown = std::allocator<T>().allocate(capacity);
    const size_t count = size_;
    std::uninitialized_move(begin(), end(), grown);
    release();
    data_ = grown;
    size_ = count;
    capacity_ = capacity;
  }

  void release() {
    clear();
    if (data_ != local()) std::allocator<T>().deallocate(data_, capacity_);
    data_ = local();
    capacity_ = N;
  }

  void take(SmallVector& other) {
    if (other.data_ == other.local()) {
      std::uninitialized_move(other.begin(), other.end(), local());
      size_ = other.size_;
      other.clear();
      return;
    }
    data_ = std::exchange(other.data_, other.local());
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, N);
  }

  alignas(T) std::byte local_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
  T* data_ = local();
  size_t size_ = 0;
  size_t capacity_ = N;
};

}  // namespace mx

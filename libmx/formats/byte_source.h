#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace mx {

/// Bytes that are copied straight to where they are wanted, so that no file need be held in memory.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual uint64_t size() const = 0;
  /// The bytes must lie within the size.
  virtual void read(uint64_t position, char* target, size_t count) = 0;
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}

  uint64_t size() const override { return bytes_.size(); }
  void read(uint64_t position, char* target, size_t count) override { bytes_.copy(target, count, position); }

 private:
  std::string_view bytes_;
};

/// A regular file.
class FileSource final : public ByteSource {
 public:
  explicit FileSource(const std::string& path);

  uint64_t size() const override { return size_; }
  void read(uint64_t position, char* target, size_t count) override;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  uint64_t size_ = 0;
  uint64_t position_ = 0;
};

}  // namespace mx

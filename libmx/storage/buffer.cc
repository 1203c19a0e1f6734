#include "mx/storage/buffer.h"

#include "mx/storage/pool.h"

namespace mx {

Buffer::Buffer(size_t bytes, Context context)
    : pool_(&device_for(context).pool()), data_(pool_->allocate(bytes)), bytes_(bytes) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Buffer::~Buffer() {
  if (data_ != nullptr) pool_->release(data_, bytes_);
}

}  // namespace mx

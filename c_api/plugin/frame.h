#pragma once

#include <mutex>

#include "description.h"
#include "mx/ndarray/array_operator.h"
#include "mx/storage/buffer.h"

namespace mx::plugin {

/// An operator's attributes, and what the plugin has made of them.
class Settings {
 public:
  Settings(const Description& operator_description, std::vector<Setting> parsed);
  ~Settings();
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

  const Description& description;

 private:
  friend class Frame;

  std::vector<Setting> parsed_;
  std::vector<MXPluginValue> values_;
  void* own_ = nullptr;
};

/// One call of a function of a plugin. Subclasses offer the parts of MXPluginHost that suit their function.
class Frame : public MXPluginCall {
 public:
  explicit Frame(const Settings& given, bool training = false);
  virtual ~Frame() = default;
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  /// Appends a tensor, whose id is its place: the inputs, the outputs, and for a gradient the output
  /// gradients and the input gradients. `shape` must stay.
  void add(const Shape& shape, DType dtype, void* data = nullptr, NDArrayHandle handle = nullptr);
  /// Fails if `function` does.
  void run(MXPluginFunction function);
  /// The dtype that picks the kernel.
  DType leading_dtype() const { return static_cast<DType>(tensors_[description.leading_port].dtype); }

  virtual void set_shape(int64_t id, const Shape& shape);
  virtual void set_dtype(int64_t id, DType dtype);
  virtual std::span<const MXPluginTensor> invoke(std::string_view name, std::span<const int64_t> ids,
                                                 Attributes attributes);
  virtual void assign(int64_t target, int64_t source);
  virtual const void* read(int64_t id);

  void* scratch(int64_t bytes);
  /// The first cause counts, unless the plugin itself names one.
  void note_failure(const char* message, bool overrides) noexcept;

  const Description& description;
  std::optional<RandomKey> random;

 protected:
  static MXPluginTensor tensor(int64_t id, const Shape& shape, DType dtype, void* data, NDArrayHandle handle);
  int64_t first_in_grad() const { return description.raw.num_inputs + (2L * description.raw.num_outputs); }

 private:
  SmallVector<MXPluginTensor, 8> tensors_;
  std::mutex mutex_;  // the bodies of `parallel_for` share what follows
  std::vector<Buffer> scratch_;
  std::string failure_;
};

/// Runs the operator's `gradient`.
Values build_gradient(const Settings& settings, const Grad& g);

/// The state of an operator that takes arrays or keeps state.
std::shared_ptr<OperatorState> make_plugin_state(std::shared_ptr<const Settings> settings,
                                                 const ArrayCall& call);

}  // namespace mx::plugin

#include "handles.h"
#include "mx/storage/device.h"

using namespace mx;

namespace {

// The layout of MXNet's RunContext.
struct RunContext {
  int device_type = 0;
  int device_id = 0;
  void* stream = nullptr;
  void* second_stream = nullptr;
  bool is_in_bulk = false;
};

/// What a pushed function needs, kept until its task has ended.
struct Job {
  Job(void* param, EngineFuncParamDeleter deleter)
      : parameter(param, [deleter](void* owned) {
          if (deleter != nullptr) deleter(owned);
        }) {}

  void prepare(ContextHandle handle, std::vector<NDArray> reads, const std::vector<NDArray>& writes) {
    const int* codes = &deref(static_cast<const int*>(handle), "ctx_handle");
    device_for(Context::from_codes(codes[0], codes[1]));
    context = {codes[0], codes[1]};
    for (const NDArray& array : reads) access.reads.push_back(array.variable());
    for (const NDArray& array : writes) access.writes.push_back(array.as_written());
    arrays = std::move(reads);
    arrays.insert(arrays.end(), writes.begin(), writes.end());
  }

  std::shared_ptr<void> parameter;
  RunContext context;
  std::vector<NDArray> arrays;
  engine::Access access;
};

struct RunningJob {
  std::shared_ptr<Job> job;
  std::shared_ptr<void> parameter;
  engine::Completion complete;
};

// The error is a dmlc::Error, which derives from std::runtime_error alone.
void finish(void* /*engine*/, void* task, const void* error) {
  const std::unique_ptr<RunningJob> running(static_cast<RunningJob*>(task));
  std::exception_ptr failure;
  if (error != nullptr)
    failure = std::make_exception_ptr(Error(static_cast<const std::exception*>(error)->what()));
  running->parameter.reset();  // before anyone who waits goes on
  running->complete(failure);
}

void start(EngineAsyncFunc function, const std::shared_ptr<Job>& job, engine::Completion complete) {
  auto has_ended = std::make_shared<std::atomic<bool>>(false);
  const auto complete_once = [has_ended, complete = std::move(complete)](const std::exception_ptr& error) {
    if (!has_ended->exchange(true)) complete(error);
  };
  const std::shared_ptr<void> parameter = std::move(job->parameter);
  MXEngineCompletion completion{finish, nullptr, new RunningJob{job, parameter, complete_once}};
  try {
    function(&job->context, &completion, parameter.get());
  } catch (...) {
    complete_once(std::current_exception());  // a copy of `completion` may still be called
  }
}

int refuse_variables(void* param, EngineFuncParamDeleter deleter) {
  return guard([&] {
    const Job job(param, deleter);
    fail("libmx hands out no engine variables; pass arrays to MXEnginePushSyncND or MXEnginePushAsyncND");
  });
}

}  // namespace

int MXEnginePushSyncND(EngineSyncFunc sync_func, void* func_param, EngineFuncParamDeleter deleter,
                       ContextHandle ctx_handle, NDArrayHandle* const_nds_handle, int num_const_nds,
                       NDArrayHandle* mutable_nds_handle, int num_mutable_nds,
                       EngineFnPropertyHandle /*prop_handle*/, int /*priority*/, const char* /*opr_name*/) {
  return guard([&] {
    const auto job = std::make_shared<Job>(func_param, deleter);
    require(sync_func != nullptr, "argument sync_func is NULL");
    job->prepare(ctx_handle, unwrap_arrays(const_nds_handle, num_const_nds, "const_nds_handle"),
                 unwrap_arrays(mutable_nds_handle, num_mutable_nds, "mutable_nds_handle"));
    engine::push([job, sync_func] { sync_func(&job->context, job->parameter.get()); }, job->access);
  });
}

int MXEnginePushAsyncND(EngineAsyncFunc async_func, void* func_param, EngineFuncParamDeleter deleter,
                        ContextHandle ctx_handle, NDArrayHandle* const_nds_handle, int num_const_nds,
                        NDArrayHandle* mutable_nds_handle, int num_mutable_nds,
                        EngineFnPropertyHandle /*prop_handle*/, int /*priority*/, const char* /*opr_name*/,
                        bool /*wait*/) {
  return guard([&] {
    const auto job = std::make_shared<Job>(func_param, deleter);
    require(async_func != nullptr, "argument async_func is NULL");
    job->prepare(ctx_handle, unwrap_arrays(const_nds_handle, num_const_nds, "const_nds_handle"),
                 unwrap_arrays(mutable_nds_handle, num_mutable_nds, "mutable_nds_handle"));
    const auto begin = [job, async_func](engine::Completion complete, bool has_failed_input) {
      has_failed_input ? complete(nullptr) : start(async_func, job, std::move(complete));
    };
    engine::push_async(begin, job->access);
  });
}

int MXEnginePushSync(EngineSyncFunc sync_func, void* func_param, EngineFuncParamDeleter deleter,
                     ContextHandle ctx_handle, EngineVarHandle /*const_vars_handle*/, int num_const_vars,
                     EngineVarHandle /*mutable_vars_handle*/, int num_mutable_vars,
                     EngineFnPropertyHandle prop_handle, int priority, const char* opr_name) {
  if (num_const_vars != 0 || num_mutable_vars != 0) return refuse_variables(func_param, deleter);
  return MXEnginePushSyncND(sync_func, func_param, deleter, ctx_handle, nullptr, 0, nullptr, 0, prop_handle,
                            priority, opr_name);
}

int MXEnginePushAsync(EngineAsyncFunc async_func, void* func_param, EngineFuncParamDeleter deleter,
                      ContextHandle ctx_handle, EngineVarHandle /*const_vars_handle*/, int num_const_vars,
                      EngineVarHandle /*mutable_vars_handle*/, int num_mutable_vars,
                      EngineFnPropertyHandle prop_handle, int priority, const char* opr_name, bool wait) {
  if (num_const_vars != 0 || num_mutable_vars != 0) return refuse_variables(func_param, deleter);
  return MXEnginePushAsyncND(async_func, func_param, deleter, ctx_handle, nullptr, 0, nullptr, 0, prop_handle,
                             priority, opr_name, wait);
}

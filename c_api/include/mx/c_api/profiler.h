/** \file
 * The profiler. It records the work that is queued while it runs, whenever that work is done. */
#ifndef MX_C_API_PROFILER_H
#define MX_C_API_PROFILER_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A domain, task, frame, event or counter. */
typedef void* ProfileHandle;

/** Replaces the configuration; keys that are left out get their defaults. The keys are profile_all,
 * profile_symbolic, profile_imperative, profile_memory, profile_api, filename, continuous_dump, dump_period,
 * aggregate_stats and profile_process. */
MX_API int MXSetProfilerConfig(int num_params, const char* const* keys, const char* const* vals);

/** 1 runs the profiler. 0 stops it, waits for queued work and, with continuous_dump, writes the trace. */
MX_API int MXSetProfilerState(int state);

/** Leaves out what is queued from now on, or with 0 takes it in again. */
MX_API int MXProfilePause(int paused);

/** Waits for queued work and writes the whole trace, in Chrome's format. If it is `finished`, the profiler
 * stops, and its next run starts a new trace. */
MX_API int MXDumpProfile(int finished);

/** The same for a process of a distributed job. `profile_process` must be 0, the worker itself, since libmx
 * has no servers. `kvstore` is not used. */
MX_API int MXSetProcessProfilerConfig(int num_params, const char* const* keys, const char* const* vals,
                                      void* kvstore);
MX_API int MXSetProcessProfilerState(int state, int profile_process, void* kvstore);
MX_API int MXProcessProfilePause(int paused, int profile_process, void* kvstore);
MX_API int MXDumpProcessProfile(int finished, int profile_process, void* kvstore);

/** Waits for queued work and gives the statistics; `reset` then forgets them. `format` is 0 for a table and 1
 * for JSON. `sort_by` is 0 for the total, 1 the mean, 2 the least, 3 the most, and 4 the count. */
MX_API int MXAggregateProfileStatsPrint(const char** out_str, int reset);
MX_API int MXAggregateProfileStatsPrintEx(const char** out_str, int reset, int format, int sort_by,
                                          int ascending);

/** Each gives a new handle for MXProfileDestroyHandle. A domain may be destroyed before its members. */
MX_API int MXProfileCreateDomain(const char* domain, ProfileHandle* out);
MX_API int MXProfileCreateTask(ProfileHandle domain, const char* task_name, ProfileHandle* out);
MX_API int MXProfileCreateFrame(ProfileHandle domain, const char* frame_name, ProfileHandle* out);
MX_API int MXProfileCreateEvent(const char* event_name, ProfileHandle* out);
MX_API int MXProfileCreateCounter(ProfileHandle domain, const char* counter_name, ProfileHandle* out);
MX_API int MXProfileDestroyHandle(ProfileHandle handle);

/** Times a task, frame or event. It is recorded if the profiler runs when it stops. */
MX_API int MXProfileDurationStart(ProfileHandle duration_handle);
MX_API int MXProfileDurationStop(ProfileHandle duration_handle);

/** A counter holds a signed 64-bit number, at first 0. */
MX_API int MXProfileSetCounter(ProfileHandle counter_handle, uint64_t value);
MX_API int MXProfileAdjustCounter(ProfileHandle counter_handle, int64_t value);

/** Marks this moment. `scope` is "global", "process", "thread", "task" or "marker". */
MX_API int MXProfileSetMarker(ProfileHandle domain, const char* instant_marker_name, const char* scope);

#ifdef __cplusplus
}
#endif
#endif

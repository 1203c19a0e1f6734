#include "check.h"

static void run_operator(const char* name) {
  NDArrayHandle x = new_filled(SHAPE(2), 1);
  free_arrays(2, (NDArrayHandle[]){x, invoke(name, 1, &x, NO_SETTINGS)});
}

static void run_task(void) {
  ProfileHandle domain, task, counter;
  OK(MXProfileCreateDomain("my_domain", &domain));
  OK(MXProfileCreateTask(domain, "my_task", &task));
  OK(MXProfileCreateCounter(domain, "my_counter", &counter));
  OK(MXProfileSetMarker(domain, "my_marker", "process"));
  OK(MXProfileDestroyHandle(domain));

  OK(MXProfileDurationStart(task));
  run_operator("tanh");
  OK(MXProfileDurationStop(task));
  OK(MXProfileAdjustCounter(counter, 3));
  FAILS(MXProfileAdjustCounter(task, 3), "counter");
  OK(MXProfileDestroyHandle(task));
  OK(MXProfileDestroyHandle(counter));
}

void run(void) {
  FAILS(MXSetProfilerConfig(SETTING("no_such_key", "1")), "no_such_key");
  OK(MXSetProfilerConfig(TEXTS("profile_all", "aggregate_stats", "filename"),
                         (const char*[]){"true", "true", "trace.json"}));
  OK(MXSetProfilerState(1));
  run_task();
  OK(MXProfilePause(1));
  run_operator("sigmoid");
  OK(MXProfilePause(0));
  OK(MXSetProfilerState(0));

  const char* table;
  OK(MXAggregateProfileStatsPrint(&table, 1));
  CHECK(strstr(table, "tanh") && strstr(table, "my_task") && !strstr(table, "sigmoid"));
  OK(MXAggregateProfileStatsPrint(&table, 0));
  CHECK(!strstr(table, "tanh"));

  int size;
  OK(MXDumpProfile(1));
  char* trace = read_file("trace.json", &size);
  CHECK(strstr(trace, "traceEvents") && strstr(trace, "my_counter") && strstr(trace, "my_marker"));
  free(trace);
}

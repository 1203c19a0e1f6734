#include "job.h"

#include <array>
#include <cstdlib>

#include "mx/common/environment.h"
#include "mx/common/error.h"
#include "mx/kvstore/kvstore.h"

namespace mx::kvstore {
namespace {

// Under another launcher each process would be a job of its own, and train alone without a word.
void check_launcher(int ranks) {
  const auto check = [&](const char* name) {
    const int64_t started = environment_integer(name, ranks);
    require(started == ranks, name, " is ", started, ", but MPI joins ", ranks,
            " process(es); start the job with the mpiexec that belongs to the MPI library, or unset ", name,
            " to train alone");
  };
  for (const char* name : {"DMLC_NUM_WORKER", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) check(name);
  // Around an mpiexec these may count machines, so they say only whether a rank should be alone.
  constexpr std::array of_schedulers = {"SLURM_STEP_NUM_TASKS", "WORLD_SIZE",    "HOROVOD_SIZE",
                                        "MV2_COMM_WORLD_SIZE",  "FLUX_JOB_SIZE", "JSM_NAMESPACE_SIZE"};
  if (ranks > 1) return;
  for (const char* name : of_schedulers) check(name);
}

}  // namespace

void check_launcher_setting(std::string_view name, std::string_view value) {
  require(name != "DMLC_ROLE" || value.empty() || value == "worker", "DMLC_ROLE is '", value,
          "', but libmx has only workers; start them with 'mpiexec -n N'");
}

Job::Job(mpi::Communicator for_collectives, mpi::Communicator for_messages)
    : rank_(for_collectives.rank()),
      size_(for_collectives.size()),
      collectives_(for_collectives),
      postbox_(for_messages) {}

Job& Job::get() {
  check_launcher_setting("DMLC_ROLE", environment_text("DMLC_ROLE"));
  // Never destroyed: finalizers free stores while the process exits.
  static Job* const job = [] {
    if (!mpi::has_launcher()) check_launcher(1);
    mpi::start();
    const mpi::Communicator for_collectives;
    const mpi::Communicator for_messages;
    auto* created = new Job(for_collectives, for_messages);
    std::atexit([] { job->leave(); });
    return created;
  }();
  job->check_usable();
  check_launcher(job->size());
  return *job;
}

void Job::check_usable() const {
  require(getpid() == process_, "a distributed KVStore cannot be used in a forked child");
  require(!has_left_, "a distributed KVStore cannot be used while the process exits");
}

Collectives& Job::collectives() {
  check_usable();
  return collectives_;
}

Postbox& Job::postbox() {
  check_usable();
  return postbox_;
}

void Job::leave() {
  if (!is_usable()) return;
  has_left_ = true;
  if (mpi::is_finished()) return;
  postbox_.wait_for_replies();
  collectives_.leave();
  postbox_.stop();
  mpi::finish();
}

}  // namespace mx::kvstore

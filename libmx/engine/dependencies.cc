#include "dependencies.h"

#include <algorithm>

namespace mx::engine {

Task::Task(const Access& variables) : access(variables) {
  for (Variable* variable : access.writes) claims.push_back({variable, true, this});
  for (Variable* variable : access.reads) claims.push_back({variable, false, this});
  // A task would wait for itself if it claimed a variable twice. The write is the one to keep.
  std::ranges::sort(claims, {}, [](const Claim& claim) { return std::pair(claim.variable, !claim.writes); });
  claims.resize(std::ranges::unique(claims, {}, &Claim::variable).begin() - claims.begin());
}

bool Dependencies::is_free(const Variable& variable, bool to_write) {
  return !variable.has_writer_ && (!to_write || variable.readers_ == 0);
}

void Dependencies::take(Variable& variable, bool to_write) {
  if (to_write) {
    variable.has_writer_ = true;
  } else {
    ++variable.readers_;
  }
}

void Dependencies::give_back(Variable& variable, bool wrote) {
  if (wrote) {
    variable.has_writer_ = false;
  } else {
    --variable.readers_;
  }
}

void Dependencies::admit_waiting(Variable& variable, ReadyCallback on_ready) {
  while (variable.first_waiting_ != nullptr && is_free(variable, variable.first_waiting_->writes)) {
    const Claim& claim = *variable.first_waiting_;
    variable.first_waiting_ = claim.next;
    take(variable, claim.writes);
    if (--claim.task->missing_claims == 0) on_ready(*claim.task);
  }
}

bool Dependencies::enqueue(Task& task) {
  for (Claim& claim : task.claims) {
    Variable& variable = *claim.variable;
    if (claim.writes) ++variable.version_;
    if (variable.first_waiting_ == nullptr && is_free(variable, claim.writes)) {
      take(variable, claim.writes);
      continue;
    }
    (variable.first_waiting_ == nullptr ? variable.first_waiting_ : variable.last_waiting_->next) = &claim;
    variable.last_waiting_ = &claim;
    ++task.missing_claims;
  }
  return task.missing_claims == 0;
}

void Dependencies::release(Task& task, ReadyCallback on_ready) {
  for (const Claim& claim : task.claims) {
    give_back(*claim.variable, claim.writes);
    admit_waiting(*claim.variable, on_ready);
  }
}

bool Dependencies::are_free(const Access& access) {
  const auto all_free = [](const SmallVector<Variable*>& variables, bool to_write) {
    return std::ranges::all_of(variables, [&](const Variable* variable) {
      return variable->first_waiting_ == nullptr && is_free(*variable, to_write);
    });
  };
  return all_free(access.reads, false) && all_free(access.writes, true);
}

bool Dependencies::try_acquire(const Access& access) {
  if (!are_free(access)) return false;
  for (Variable* variable : access.reads) take(*variable, false);
  for (Variable* variable : access.writes) {
    take(*variable, true);
    ++variable->version_;
  }
  return true;
}

void Dependencies::release(const Access& access, ReadyCallback on_ready) {
  for (Variable* variable : access.reads) give_back(*variable, false);
  for (Variable* variable : access.writes) give_back(*variable, true);
  for (Variable* variable : access.reads) admit_waiting(*variable, on_ready);
  for (Variable* variable : access.writes) admit_waiting(*variable, on_ready);
}

std::shared_ptr<Failure> Dependencies::inherited_failure(const Access& access, uint64_t raised_before) {
  for (const Variable* variable : access.reads) {
    const std::shared_ptr<Failure>& failure = variable->failure_;
    if (failure && (!failure->was_raised() || failure->raised_as > raised_before)) return failure;
  }
  return nullptr;
}

void Dependencies::store_failure(const Access& access, const std::shared_ptr<Failure>& failure) {
  for (Variable* variable : access.writes) variable->failure_ = failure;
}

bool Dependencies::is_whole(const Variable& variable) {
  return !variable.failure_ && !variable.has_writer_ && variable.first_waiting_ == nullptr;
}

}  // namespace mx::engine

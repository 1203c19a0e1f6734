#include "handles.h"
#include "mx/common/atomic_file.h"
#include "mx/common/file.h"

using namespace mx;

int MXFileGetLocalPath(const char* uri, const char** path) {
  return guard([&] { give_text(path, "path", [&] { return local_path(read_text(uri, "uri")); }); });
}

int MXStagedFileCreate(const char* uri, const char** staging_path, StagedFileHandle* out) {
  return guard([&] {
    NewHandles handles;
    void* handle = handles.make<AtomicFile>(read_text(uri, "uri"));
    deref(staging_path, "staging_path") = unwrap<AtomicFile>(handle, "out").staging_path().c_str();
    deref(out, "out") = handle;
    handles.release();
  });
}

int MXStagedFilesCommit(uint32_t num_files, StagedFileHandle* files) {
  return guard([&] {
    std::vector<AtomicFile*> staged;
    for (void* handle : read_list(files, num_files, "files"))
      staged.push_back(&unwrap<AtomicFile>(handle, "files"));
    commit_together(staged);
  });
}

int MXStagedFileFree(StagedFileHandle handle) { return free_handle<AtomicFile>(handle); }

int MXFileSetAside(const char* uri) {
  return guard([&] { set_aside(read_text(uri, "uri")); });
}

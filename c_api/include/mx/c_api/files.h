/** \file
 * libmx only. Paths, and files that are replaced together, as those of a checkpoint are. */
#ifndef MX_C_API_FILES_H
#define MX_C_API_FILES_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The next content of a file. */
typedef void* StagedFileHandle;

/** The path that a name or a `file://` URI stands for. Other schemes are an error. */
MX_API int MXFileGetLocalPath(const char* uri, const char** path);

/** Starts to replace `uri`. Write the content to `staging_path` from this process, with any function. That
 * path has no suffix, and ends with the commit or the handle. */
MX_API int MXStagedFileCreate(const char* uri, const char** staging_path, StagedFileHandle* out);
/** Makes the files durable and puts them in place. The last one vouches for the others: while they change it
 * is missing, and its old content is `.NAME.old`. The handles must still be freed. */
MX_API int MXStagedFilesCommit(uint32_t num_files, StagedFileHandle* files);
/** Without a commit, the old file stays. */
MX_API int MXStagedFileFree(StagedFileHandle handle);

/** Calls a file `.NAME.old` until MXStagedFilesCommit next replaces it: for a set that several processes
 * write. */
MX_API int MXFileSetAside(const char* uri);

#ifdef __cplusplus
}
#endif

#endif

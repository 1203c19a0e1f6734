/** \file
 * Data iterators, RecordIO files, and image files. */
#ifndef MX_C_API_IO_H
#define MX_C_API_IO_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** An entry of the registry of iterators, which is never freed. */
typedef void* DataIterCreator;
typedef void* DataIterHandle;
/** A reader or a writer. */
typedef void* RecordIOHandle;

/** The kinds of iterator, and the docs and arguments of one. All of it stays valid for ever. */
MX_API int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array);
MX_API int MXDataIterGetIterInfo(DataIterCreator creator, const char** name, const char** description,
                                 uint32_t* num_args, const char*** arg_names, const char*** arg_type_infos,
                                 const char*** arg_descriptions);

/** Opens an iterator, which is then before its first batch. An unknown key gives a warning on stderr, or a
 * failure if there is a key "__strict__" (libmx only). */
MX_API int MXDataIterCreateIter(DataIterCreator handle, uint32_t num_param, const char** keys,
                                const char** vals, DataIterHandle* out);
MX_API int MXDataIterFree(DataIterHandle handle);

/** Starts the next epoch. */
MX_API int MXDataIterBeforeFirst(DataIterHandle handle);
/** Moves to the next batch, and writes 1; or 0 at the end of the epoch. After a failure in one image, the
 * next call gives the batch after it. */
MX_API int MXDataIterNext(DataIterHandle handle, int* out);

/** New handles for the arrays of the current batch. Later batches do not overwrite them. */
MX_API int MXDataIterGetData(DataIterHandle handle, NDArrayHandle* out);
MX_API int MXDataIterGetLabel(DataIterHandle handle, NDArrayHandle* out);
/** The ids of its records, or the numbers of its rows. They belong to the iterator, and stay until it moves.
 */
MX_API int MXDataIterGetIndex(DataIterHandle handle, uint64_t** out_index, uint64_t* out_size);
/** How many examples at its end only fill it up. */
MX_API int MXDataIterGetPadNum(DataIterHandle handle, int* pad);

/** Starts a file. Records are not buffered, and one that cannot be written whole is taken back. Only the
 * process that made a writer may write with it. An old file stays until the writer is closed or the process
 * exits with status 0. If this process opens it for reading before then, or a caller who keeps an index asks
 * MXRecordIOWriterTell, the old file moves to `.NAME.old` meanwhile. */
MX_API int MXRecordIOWriterCreate(const char* uri, RecordIOHandle* out);
/** libmx only. The same with an index, which is replaced together with the records. */
MX_API int MXRecordIOWriterCreateIndexed(const char* uri, const char* index_uri, RecordIOHandle* out);
/** libmx only. Makes the files durable and puts them in place; without `is_complete`, or after a failed
 * write, old files are kept. The handle must still be freed. */
MX_API int MXRecordIOWriterClose(RecordIOHandle handle, int is_complete);
/** Closes it first. The handle is freed even if that fails. After MXNotifyShutdown, a writer that replaces a
 * file is left to the exit instead, since bindings free their objects after a failure too. */
MX_API int MXRecordIOWriterFree(RecordIOHandle handle);
MX_API int MXRecordIOWriterWriteRecord(RecordIOHandle handle, const char* buf, size_t size);
/** libmx only. Also adds a line to the index, and tells where the record starts. */
MX_API int MXRecordIOWriterWriteIndexed(RecordIOHandle handle, const char* key, const char* buf, size_t size,
                                        size_t* pos);
/** Where the next record will start. */
MX_API int MXRecordIOWriterTell(RecordIOHandle handle, size_t* pos);

/** Threads and forked processes may share a reader. A pipe can be read once, by the process that opens it. */
MX_API int MXRecordIOReaderCreate(const char* uri, RecordIOHandle* out);
MX_API int MXRecordIOReaderFree(RecordIOHandle handle);
/** The next record, valid until this thread reads another from this reader, or that is freed; NULL at the end
 * of the file. */
MX_API int MXRecordIOReaderReadRecord(RecordIOHandle handle, const char** buf, size_t* size);
/** libmx only. The keys in the `.idx` file of this reader's records, and where those start. */
MX_API int MXRecordIOReaderLoadIndex(RecordIOHandle handle, const char* index_uri, uint32_t* out_size,
                                     const char*** out_keys, const uint64_t** out_positions);
/** This thread's next read gives the record at `pos`, whatever other threads do in between. */
MX_API int MXRecordIOReaderSeek(RecordIOHandle handle, size_t pos);
MX_API int MXRecordIOReaderTell(RecordIOHandle handle, size_t* pos);

/** libmx only. The bytes of a file that holds a uint8 image of grey, RGB or RGBA with the channels last.
 * `format` is "jpg", with a quality from 0 to 100, or "png", with a compression from 0 to 9. */
MX_API int MXImageEncode(NDArrayHandle image, const char* format, int quality, size_t* out_size,
                         const char** out_buf);

/** libmx only. The rows of a `.lst` file. The labels of row i are those from `out_label_starts[i]` up to
 * `out_label_starts[i + 1]`. */
MX_API int MXImageListLoad(const char* fname, uint32_t* out_size, const uint64_t** out_ids,
                           const uint64_t** out_label_starts, const float** out_labels,
                           const char*** out_paths);

#ifdef __cplusplus
}
#endif
#endif

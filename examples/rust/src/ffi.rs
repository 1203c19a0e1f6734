//! The declarations of mx/c_api.h that the wrapper uses.

use std::ffi::{c_char, c_int, c_void};

pub type Handle = *mut c_void;

pub const CPU: c_int = 1;

#[link(name = "mx")]
extern "C" {
    pub fn MXGetLastError() -> *const c_char;

    pub fn MXNDArrayCreateEx64(
        sizes: *const i64,
        rank: c_int,
        device_type: c_int,
        device_id: c_int,
        delay_alloc: c_int,
        dtype: c_int,
        out: *mut Handle,
    ) -> c_int;
    pub fn MXNDArrayFree(array: Handle) -> c_int;
    pub fn MXNDArrayGetDType(array: Handle, dtype: *mut c_int) -> c_int;
    pub fn MXNDArrayGetShapeEx64(array: Handle, rank: *mut c_int, sizes: *mut *const i64) -> c_int;
    pub fn MXNDArraySyncCopyFromCPU(array: Handle, values: *const c_void, count: usize) -> c_int;
    pub fn MXNDArraySyncCopyToCPU(array: Handle, values: *mut c_void, count: usize) -> c_int;

    pub fn MXModelLoad(path: *const c_char, out: *mut Handle) -> c_int;
    pub fn MXModelFree(model: Handle) -> c_int;
    pub fn MXModelListInputs(
        model: Handle,
        optional: bool,
        count: *mut u32,
        names: *mut *const *const c_char,
    ) -> c_int;
    pub fn MXModelRun(
        model: Handle,
        input_count: u32,
        input_names: *const *const c_char,
        inputs: *const Handle,
        output_count: *mut u32,
        outputs: *mut *const Handle,
    ) -> c_int;
}

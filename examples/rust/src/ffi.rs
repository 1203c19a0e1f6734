//! The declarations of mx/c_api/predict.h that the wrapper uses.

use std::ffi::{c_char, c_int, c_void};

pub type Handle = *mut c_void;

pub const CPU: c_int = 1;

#[link(name = "mx")]
extern "C" {
    pub fn MXGetLastError() -> *const c_char;
    pub fn MXPredCreate(
        symbol_json: *const c_char,
        params: *const c_void,
        params_size: c_int,
        device_type: c_int,
        device_id: c_int,
        input_count: u32,
        input_names: *const *const c_char,
        shape_offsets: *const u32,
        shape_sizes: *const u32,
        out: *mut Handle,
    ) -> c_int;
    pub fn MXPredReshape(
        input_count: u32,
        input_names: *const *const c_char,
        shape_offsets: *const u32,
        shape_sizes: *const u32,
        handle: Handle,
        out: *mut Handle,
    ) -> c_int;
    pub fn MXPredFree(handle: Handle) -> c_int;
    pub fn MXPredSetInput(handle: Handle, name: *const c_char, data: *const f32, size: u32) -> c_int;
    pub fn MXPredForward(handle: Handle) -> c_int;
    pub fn MXPredGetOutputShape(handle: Handle, index: u32, sizes: *mut *mut u32, rank: *mut u32) -> c_int;
    pub fn MXPredGetOutput(handle: Handle, index: u32, data: *mut f32, size: u32) -> c_int;
}

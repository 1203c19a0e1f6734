//! A safe wrapper over libmx's models and their arrays.
//!
//! Set `MXNET_HOME` to the output of `mx config --mxnet-home` when building.

mod ffi;

use std::ffi::{c_char, c_int, CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{any, fmt, ptr};

/// Why a call failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

/// A type that arrays can hold.
///
/// # Safety
/// `DTYPE` must be the library's code for this very type, and any bytes must be a value of it.
pub unsafe trait Element: Copy + Default {
    const DTYPE: c_int;
}

macro_rules! elements {
    ($($rust:ty = $code:literal),*) => { $(unsafe impl Element for $rust { const DTYPE: c_int = $code; })* };
}

elements!(f32 = 0, f64 = 1, u8 = 3, i32 = 4, i8 = 5, i64 = 6);

/// Values in the library's memory, in row-major order.
#[derive(Debug)]
pub struct Array(ffi::Handle);

// SAFETY: threads may share arrays, and free each other's.
unsafe impl Send for Array {}
unsafe impl Sync for Array {}

impl Array {
    /// Copies `values` in.
    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        let sizes = shape.iter().map(|&size| narrow(size, "a size")).collect::<Result<Vec<i64>>>()?;
        let (rank, mut handle) = (narrow(sizes.len(), "the number of axes")?, ptr::null_mut());
        // SAFETY: there are `rank` sizes.
        check(unsafe {
            ffi::MXNDArrayCreateEx64(sizes.as_ptr(), rank, ffi::CPU, 0, 0, T::DTYPE, &mut handle)
        })?;
        let array = Self(handle);
        // SAFETY: the dtype is that of `T`, and the library refuses a wrong count.
        check(unsafe { ffi::MXNDArraySyncCopyFromCPU(array.0, values.as_ptr().cast(), values.len()) })?;
        Ok(array)
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        let (mut rank, mut sizes) = (0, ptr::null());
        // SAFETY: the handle is alive.
        check(unsafe { ffi::MXNDArrayGetShapeEx64(self.0, &mut rank, &mut sizes) })?;
        // SAFETY: there are `rank` sizes.
        Ok(unsafe { copy_list(sizes, rank.max(0) as u32, |size| size as usize) })
    }

    /// Waits for the values, and copies them out. Failures that depend on values appear here.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut dtype = -1;
        // SAFETY: the handle is alive.
        check(unsafe { ffi::MXNDArrayGetDType(self.0, &mut dtype) })?;
        if dtype != T::DTYPE {
            return Err(Error(format!("the array has dtype {dtype}, not that of {}", any::type_name::<T>())));
        }
        let mut values = vec![T::default(); self.shape()?.iter().product()];
        // SAFETY: the dtype is that of `T`, and the library refuses a wrong count.
        check(unsafe { ffi::MXNDArraySyncCopyToCPU(self.0, values.as_mut_ptr().cast(), values.len()) })?;
        Ok(values)
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the handle.
        unsafe { ffi::MXNDArrayFree(self.0) };
    }
}

/// A graph with its weights. It takes any shapes, and threads can share it.
#[derive(Debug)]
pub struct Model(ffi::Handle);

// SAFETY: any number of threads may call a model at once.
unsafe impl Send for Model {}
unsafe impl Sync for Model {}

impl Model {
    /// `path` is a prefix, a symbol file, a parameter file, or their folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = c_string(path.as_ref().as_os_str().as_bytes(), "the path")?;
        let mut handle = ptr::null_mut();
        // SAFETY: the library does not keep the path.
        check(unsafe { ffi::MXModelLoad(path.as_ptr(), &mut handle) })?;
        Ok(Self(handle))
    }

    /// The names of the inputs that it needs.
    pub fn inputs(&self) -> Result<Vec<String>> {
        let (mut count, mut names) = (0, ptr::null());
        // SAFETY: the handle is alive.
        check(unsafe { ffi::MXModelListInputs(self.0, false, &mut count, &mut names) })?;
        // SAFETY: there are `count` strings.
        Ok(unsafe { copy_list(names, count, |name| CStr::from_ptr(name).to_string_lossy().into_owned()) })
    }

    /// Queues a pass on arrays in the order of [`Model::inputs`], which it converts to the dtypes that it takes.
    pub fn run(&self, inputs: &[&Array]) -> Result<Vec<Array>> {
        self.queue(inputs.iter().map(|array| (ptr::null(), array.0)).unzip())
    }

    /// The same by name, which also lets you give recurrent states.
    pub fn run_named(&self, inputs: &[(&str, &Array)]) -> Result<Vec<Array>> {
        let names: Vec<_> =
            inputs.iter().map(|(name, _)| c_string(name.as_bytes(), "a name")).collect::<Result<_>>()?;
        self.queue(names.iter().zip(inputs).map(|(name, (_, array))| (name.as_ptr(), array.0)).unzip())
    }

    fn queue(&self, (names, arrays): (Vec<*const c_char>, Vec<ffi::Handle>)) -> Result<Vec<Array>> {
        let given = narrow(arrays.len(), "the number of inputs")?;
        let (mut count, mut outputs) = (0, ptr::null());
        // SAFETY: both lists have `given` entries, whose owners the callers keep alive.
        check(unsafe {
            ffi::MXModelRun(self.0, given, names.as_ptr(), arrays.as_ptr(), &mut count, &mut outputs)
        })?;
        // SAFETY: there are `count` new handles.
        Ok(unsafe { copy_list(outputs, count, Array) })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the handle.
        unsafe { ffi::MXModelFree(self.0) };
    }
}

/// The library reuses the memory of the lists that it returns, so they are copied at once.
unsafe fn copy_list<T: Copy, U>(items: *const T, count: u32, convert: impl Fn(T) -> U) -> Vec<U> {
    (0..count as usize).map(|index| convert(*items.add(index))).collect()
}

fn check(status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the message belongs to this thread, and lasts until its next failure.
    let message = unsafe { CStr::from_ptr(ffi::MXGetLastError()) };
    Err(Error(message.to_string_lossy().into_owned()))
}

fn c_string(text: &[u8], what: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error(format!("{what} holds a zero byte")))
}

fn narrow<T: TryFrom<usize>>(number: usize, what: &str) -> Result<T> {
    T::try_from(number).map_err(|_| Error(format!("{what}, {number}, is too large")))
}

//! A safe wrapper over libmx's predict API, which takes and gives float32 for any model.
//!
//! Set `MXNET_HOME` to the output of `mx config --mxnet-home` when building.

mod ffi;

use std::ffi::{c_char, c_int, CStr, CString};
use std::{fmt, ptr, slice};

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

/// The values of an output in row-major order.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// A model bound to the shapes of its inputs.
///
/// It can move to another thread, but threads cannot share it; give each its own with [`Predictor::reshape`].
///
/// ```compile_fail,E0277
/// fn share<T: Sync>() {}
/// share::<libmx::Predictor>();
/// ```
#[derive(Debug)]
pub struct Predictor {
    handle: ffi::Handle,
}

// SAFETY: any thread may use a predictor, one at a time.
unsafe impl Send for Predictor {}

impl Predictor {
    /// Loads the contents of a `-symbol.json` and a `.params` file, for inputs of these names and shapes.
    pub fn new(symbol_json: &str, params: &[u8], inputs: &[(&str, &[usize])]) -> Result<Self> {
        let json = c_string(symbol_json, "the symbol's JSON")?;
        let shapes = Shapes::new(inputs)?;
        let names = shapes.name_pointers();
        let mut handle = ptr::null_mut();
        // SAFETY: each list has the length given for it, and the library keeps none of them.
        check(unsafe {
            ffi::MXPredCreate(
                json.as_ptr(),
                params.as_ptr().cast(),
                narrow(params.len(), "the size of the parameters")?,
                ffi::CPU,
                0,
                shapes.count,
                names.as_ptr(),
                shapes.offsets.as_ptr(),
                shapes.sizes.as_ptr(),
                &mut handle,
            )
        })?;
        Ok(Self { handle })
    }

    /// Another predictor that shares these weights, for the same or other shapes.
    pub fn reshape(&self, inputs: &[(&str, &[usize])]) -> Result<Self> {
        let shapes = Shapes::new(inputs)?;
        let mut handle = ptr::null_mut();
        // SAFETY: as in `new`.
        check(unsafe {
            ffi::MXPredReshape(
                shapes.count,
                shapes.name_pointers().as_ptr(),
                shapes.offsets.as_ptr(),
                shapes.sizes.as_ptr(),
                self.handle,
                &mut handle,
            )
        })?;
        Ok(Self { handle })
    }

    /// Copies in all values of an input, in row-major order.
    pub fn set_input(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let name = c_string(name, "the name")?;
        let count = narrow(values.len(), "the number of values")?;
        // SAFETY: the library refuses a wrong count.
        check(unsafe { ffi::MXPredSetInput(self.handle, name.as_ptr(), values.as_ptr(), count) })
    }

    /// Queues a forward pass. Failures that depend on values are reported by [`Predictor::output`].
    pub fn forward(&mut self) -> Result<()> {
        // SAFETY: the handle is alive.
        check(unsafe { ffi::MXPredForward(self.handle) })
    }

    /// The shape of an output, which is known before any forward pass.
    pub fn output_shape(&self, index: u32) -> Result<Vec<usize>> {
        let (mut sizes, mut rank) = (ptr::null_mut(), 0);
        // SAFETY: the library checks the index.
        check(unsafe { ffi::MXPredGetOutputShape(self.handle, index, &mut sizes, &mut rank) })?;
        if rank == 0 {
            return Ok(Vec::new()); // `sizes` may be null, which no slice may be
        }
        // SAFETY: there are `rank` sizes, and they are copied before any other call.
        let sizes = unsafe { slice::from_raw_parts(sizes, rank as usize) };
        Ok(sizes.iter().map(|&size| size as usize).collect())
    }

    /// Waits for the forward pass, and copies an output out.
    pub fn output(&self, index: u32) -> Result<Output> {
        let shape = self.output_shape(index)?;
        let count: u32 = narrow(shape.iter().product(), "the size of the output")?;
        let mut values = vec![0.0; count as usize];
        // SAFETY: `values` has room for `count` floats.
        check(unsafe { ffi::MXPredGetOutput(self.handle, index, values.as_mut_ptr(), count) })?;
        Ok(Output { shape, values })
    }
}

impl Drop for Predictor {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the handle.
        unsafe { ffi::MXPredFree(self.handle) };
    }
}

/// Named shapes as the library takes them: all sizes in one list, and where each shape starts in it.
struct Shapes {
    count: u32,
    names: Vec<CString>,
    offsets: Vec<u32>,
    sizes: Vec<u32>,
}

impl Shapes {
    fn new(inputs: &[(&str, &[usize])]) -> Result<Self> {
        let (mut names, mut offsets, mut sizes) = (Vec::new(), vec![0], Vec::new());
        for &(name, shape) in inputs {
            names.push(c_string(name, "the name of an input")?);
            for &size in shape {
                sizes.push(narrow(size, "a size")?);
            }
            offsets.push(narrow(sizes.len(), "the number of axes")?);
        }
        Ok(Self { count: narrow(names.len(), "the number of inputs")?, names, offsets, sizes })
    }

    fn name_pointers(&self) -> Vec<*const c_char> {
        self.names.iter().map(|name| name.as_ptr()).collect()
    }
}

fn check(status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the message belongs to this thread, and lasts until its next failure.
    let message = unsafe { CStr::from_ptr(ffi::MXGetLastError()) };
    Err(Error(message.to_string_lossy().into_owned()))
}

fn c_string(text: &str, what: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error(format!("{what} holds a zero byte")))
}

fn narrow<T: TryFrom<usize>>(number: usize, what: &str) -> Result<T> {
    T::try_from(number).map_err(|_| Error(format!("{what}, {number}, is too large for the predict API")))
}

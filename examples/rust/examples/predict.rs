//! Prints a checkpoint's outputs for a file of float32 values of the shape given.
//!
//!     cargo run --example predict net-symbol.json net-0005.params images.f32 6 2 5 7

use std::{env, error::Error, fs};

use libmx::Predictor;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [symbol_file, params_file, data_file, sizes @ ..] = arguments.as_slice() else {
        return Err("usage: predict SYMBOL PARAMS DATA SIZE...".into());
    };
    let shape = sizes.iter().map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let bytes = fs::read(data_file)?;
    let data =
        bytes.chunks(4).map(|x| x.try_into().map(f32::from_le_bytes)).collect::<Result<Vec<_>, _>>()?;

    let (json, params) = (fs::read_to_string(symbol_file)?, fs::read(params_file)?);
    let mut predictor = Predictor::new(&json, &params, &[("data", &shape)])?;
    predictor.set_input("data", &data)?;
    predictor.forward()?;
    for value in predictor.output(0)?.values {
        println!("{value}");
    }
    Ok(())
}

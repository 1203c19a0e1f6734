//! Prints a model's outputs for a file of float32 values of the shape given.
//!
//!     cargo run --example predict net images.f32 6 2 5 7

use std::{env, error::Error, fs};

use libmx::{Array, Model};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [model_path, data_file, sizes @ ..] = arguments.as_slice() else {
        return Err("usage: predict MODEL DATA SIZE...".into());
    };
    let shape = sizes.iter().map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let bytes = fs::read(data_file)?;
    let data =
        bytes.chunks(4).map(|x| x.try_into().map(f32::from_le_bytes)).collect::<Result<Vec<_>, _>>()?;

    let model = Model::load(model_path)?;
    for value in model.run(&[&Array::new(&shape, &data)?])?[0].to_vec::<f32>()? {
        println!("{value}");
    }
    Ok(())
}

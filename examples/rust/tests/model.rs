use std::{fs, path::Path, thread};

use libmx::{Array, Model, Result};

/// The outputs are `data` times `scale`, its negative, and the same as float64.
const JSON: &str = r#"{
  "nodes": [
    {"op": "null", "name": "data", "inputs": []},
    {"op": "null", "name": "scale", "attrs": {"__shape__": "(1,)"}, "inputs": []},
    {"op": "broadcast_mul", "name": "scaled", "inputs": [[0, 0, 0], [1, 0, 0]]},
    {"op": "negative", "name": "negated", "inputs": [[2, 0, 0]]},
    {"op": "Cast", "name": "wide", "attrs": {"dtype": "float64"}, "inputs": [[2, 0, 0]]}
  ],
  "heads": [[2, 0, 0], [3, 0, 0], [4, 0, 0]]
}"#;

/// A `.params` file in which `scale` is 3.
fn params() -> Vec<u8> {
    let longs = |numbers: &[u64]| numbers.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>();
    let words = |numbers: &[u32]| numbers.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>();
    [
        longs(&[0x112, 0, 1]),       // a list of one array
        words(&[0xF993_FAC9, 0, 1]), // dense, with one axis
        longs(&[1]),
        words(&[1, 0, 0, 3f32.to_bits()]), // on cpu(0), float32
        longs(&[1, 9]),                    // one name
        b"arg:scale".to_vec(),
    ]
    .concat()
}

/// Tests run side by side, so each names its own files.
fn model(name: &str) -> Model {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::write(folder.join(format!("{name}-symbol.json")), JSON).unwrap();
    fs::write(folder.join(format!("{name}-0000.params")), params()).unwrap();
    Model::load(folder.join(name)).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn gives_each_output() -> Result<()> {
    let model = model("outputs");
    assert_eq!(model.inputs()?, ["data"]);
    let outputs = model.run(&[&Array::new(&[1, 2], &[1f32, 2.0])?])?;
    drop(model);
    assert_eq!((outputs[0].shape()?, outputs[0].to_vec::<f32>()?), (vec![1, 2], vec![3.0, 6.0]));
    assert_eq!(outputs[1].to_vec::<f32>()?, [-3.0, -6.0]);
    assert_eq!(outputs[2].to_vec::<f64>()?, [3.0, 6.0]);
    Ok(())
}

#[test]
fn threads_share_a_model_and_give_it_any_shapes() {
    let model = &model("threads");
    thread::scope(|scope| {
        for rows in 1..5 {
            scope.spawn(move || {
                let bytes = Array::new(&[rows, 2], &vec![rows as u8; 2 * rows]).unwrap();
                let outputs = model.run_named(&[("data", &bytes)]).unwrap();
                assert_eq!(outputs[0].to_vec::<f32>().unwrap(), vec![3.0 * rows as f32; 2 * rows]);
            });
        }
    });
}

#[test]
fn reports_mistakes() -> Result<()> {
    let (model, one) = (model("mistakes"), Array::new(&[1], &[1f32])?);
    assert_fails(Model::load("absent"), "no absent-symbol.json");
    assert_fails(Model::load("\0"), "zero byte");
    assert_fails(Array::new(&[usize::MAX], &[1f32]), "too large");
    assert_fails(Array::new(&[2], &[1f32; 7]), "7");
    assert_fails(one.to_vec::<f64>(), "f64");
    assert_fails(model.run(&[]), "data is missing");
    assert_fails(model.run_named(&[("date", &one)]), "no input 'date'");
    Ok(())
}

use std::thread;

use libmx::{Output, Predictor, Result};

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

fn predictor() -> Predictor {
    Predictor::new(JSON, &params(), &[("data", &[1, 2])]).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn gives_each_output() -> Result<()> {
    let mut predictor = predictor();
    predictor.set_input("data", &[1.0, 2.0])?;
    predictor.forward()?;
    assert_eq!(predictor.output(0)?, Output { shape: vec![1, 2], values: vec![3.0, 6.0] });
    assert_eq!(predictor.output(1)?.values, [-3.0, -6.0]);
    Ok(())
}

#[test]
fn threads_share_weights_that_outlive_the_first_predictor() -> Result<()> {
    let first = predictor();
    let others = (1..5).map(|rows| first.reshape(&[("data", &[rows, 2])])).collect::<Result<Vec<_>>>()?;
    drop(first);
    thread::scope(|scope| {
        for (mut predictor, rows) in others.into_iter().zip(1..) {
            scope.spawn(move || {
                predictor.set_input("data", &vec![rows as f32; 2 * rows]).unwrap();
                predictor.forward().unwrap();
                assert_eq!(predictor.output(0).unwrap().values, vec![3.0 * rows as f32; 2 * rows]);
            });
        }
    });
    Ok(())
}

#[test]
fn reports_mistakes() {
    assert_fails(Predictor::new("[", &params(), &[]), "JSON");
    assert_fails(Predictor::new("\0", &params(), &[]), "zero byte");
    assert_fails(Predictor::new(JSON, &params(), &[("data", &[1 << 32])]), "too large");
    assert_fails(predictor().set_input("data", &[1.0; 7]), "7");
    assert_fails(predictor().set_input("date", &[1.0]), "no input 'date'");
    assert_fails(predictor().output(u32::MAX), "4294967295");
}

#[test]
fn float64_is_passed_as_float32() -> Result<()> {
    let mut wide_output = predictor();
    wide_output.set_input("data", &[1.0, -2.0])?;
    wide_output.forward()?;
    assert_eq!(wide_output.output(2)?.values, [3.0, -6.0]);
    let wide_input = r#"{
      "nodes": [
        {"op": "null", "name": "data", "attrs": {"__dtype__": "1"}, "inputs": []},
        {"op": "relu", "name": "same", "inputs": [[0, 0, 0]]}
      ],
      "heads": [[1, 0, 0]]
    }"#;
    let mut narrowed =
        Predictor::new(wide_input, &params(), &[("data", &[2])])?.reshape(&[("data", &[3])])?;
    narrowed.set_input("data", &[1.0, -2.0, 3.0])?;
    narrowed.forward()?;
    assert_eq!(narrowed.output(0)?.values, [1.0, 0.0, 3.0]);
    Ok(())
}

//! Finds libmx.so in MXNET_HOME, or else on the system's search path.

fn main() {
    println!("cargo:rerun-if-env-changed=MXNET_HOME");
    if let Ok(folder) = std::env::var("MXNET_HOME") {
        println!("cargo:rustc-link-search=native={folder}");
        // This reaches only this package's own tests and examples.
        println!("cargo:rustc-link-arg=-Wl,-rpath,{folder}");
    }
}

//! Names the shared library as it is installed. Before 1.0, each minor release may change the interface.

fn main() {
    let name = concat!(
        "libsaltline.so.",
        env!("CARGO_PKG_VERSION_MAJOR"),
        ".",
        env!("CARGO_PKG_VERSION_MINOR")
    );
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{name}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}

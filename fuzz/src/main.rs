//! Runs the target that `SALTLINE_FUZZ_TARGET` names under libFuzzer. `fuzz/run.sh` builds and starts it.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use saltline_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("SALTLINE_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        println!("{}", TARGETS.map(|target| target.name).join(" "));
        std::process::exit(2)
    })
});

fn plant_seeds() {
    let seeds = (TARGET.seeds)();
    let Some(corpus) = env::var_os("SALTLINE_FUZZ_CORPUS") else { return };
    for (number, seed) in seeds.iter().enumerate() {
        let path = Path::new(&corpus).join(format!("seed-{number}"));
        fs::write(path, seed).expect("the corpus is a folder");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| (TARGET.run)(input));

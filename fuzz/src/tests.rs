use super::TARGETS;

/// Keeps the targets working, and catches the shallowest faults without a fuzzer.
#[test]
fn seeds_and_their_mutations_pass() {
    let mut random = fastrand::Rng::with_seed(1);
    for target in TARGETS {
        for seed in (target.seeds)() {
            (target.run)(&seed);
            for _ in 0..50 {
                let mut input = seed.clone();
                let at = random.usize(..input.len());
                match random.u8(..3) {
                    0 => input.truncate(at),
                    1 => input[at] = random.u8(..),
                    _ => input.insert(at, seed[random.usize(..seed.len())]),
                }
                (target.run)(&input);
            }
        }
    }
}

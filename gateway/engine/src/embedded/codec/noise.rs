//! Telling when a compressor would find nothing, which takes a fraction of the time of trying it.

/// About what a compressor's frame and table take.
const COMPRESSOR_BITS: f64 = 32.0 * 8.0;

/// Whether `width` bits for each of `codes` is as short as a compressor would get.
pub fn is_noise(codes: &[u8], width: usize) -> bool {
    let mut counts = [0_u32; 256];
    codes.iter().for_each(|&code| counts[usize::from(code)] += 1);
    let equal: u64 = counts.iter().map(|&it| u64::from(it) * u64::from(it.saturating_sub(1))).sum();
    let count = codes.len() as f64;
    // No more than their entropy, judged by how often two of them are equal. Runs and cycles show in that too.
    let bits = (count * (count - 1.0) / equal.max(1) as f64).log2();
    count * (width as f64 - bits) <= COMPRESSOR_BITS
}

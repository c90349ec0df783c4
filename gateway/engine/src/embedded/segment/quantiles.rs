//! How a segment's bytes are spread over time, which tells what expiry would free without reading it.

use crate::embedded::codec::Block;
use crate::model::Malformed;

const QUANTILES: usize = 32;
const SAMPLES_MAX: usize = 1024;
const FIRST_STRIDE_BYTES: u64 = 32;

/// The time of one point in every so many bytes.
pub struct Sampler {
    times: Vec<i64>,
    stride: u64,
    /// Bytes until the next sample.
    ahead: u64,
    /// So that no pattern among the blocks lines up with the stride.
    random: fastrand::Rng,
}

impl Default for Sampler {
    fn default() -> Self {
        let random = fastrand::Rng::with_seed(0);
        Self { times: Vec::new(), stride: FIRST_STRIDE_BYTES, ahead: 0, random }
    }
}

impl Sampler {
    /// `bytes` is what the block takes in its page.
    #[inline]
    pub fn add(&mut self, block: &Block, mut bytes: u64) -> Result<(), Malformed> {
        let times = if self.ahead < bytes { block.times()? } else { Vec::new() };
        while self.ahead < bytes {
            self.times.push(times[self.random.usize(..times.len())]);
            if self.times.len() == SAMPLES_MAX {
                self.times = self.times.iter().copied().step_by(2).collect();
                self.stride *= 2;
            }
            bytes -= self.ahead;
            self.ahead = self.stride / 2 + self.random.u64(..self.stride);
        }
        self.ahead -= bytes;
        Ok(())
    }

    /// The times that cut the bytes into equal parts. A small segment has fewer.
    pub fn finish(mut self) -> Vec<i64> {
        self.times.sort_unstable();
        let parts = QUANTILES.min(self.times.len());
        (1..parts).map(|part| self.times[part * self.times.len() / parts]).collect()
    }
}

/// The share of the bytes that are older than `time`, rounded up, given that some are.
pub fn share_before(quantiles: &[i64], time: i64) -> f64 {
    (1 + quantiles.partition_point(|&cut| cut < time)) as f64 / (1 + quantiles.len()) as f64
}

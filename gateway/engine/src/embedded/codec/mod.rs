//! Compressing columns into blocks, and blocks or devices into pages.

mod bitmap;
mod block;
mod device_page;
mod even_steps;
mod integers;
mod noise;
mod page;
mod small_steps;

pub use self::block::{BLOCK_POINTS_MAX, BLOCK_WEIGHT_MAX, Block, row_weights, weight};
pub use self::device_page::{DeviceEntry, DevicePage, DevicePageBuilder, TEXT_BYTES_MAX};
pub use self::page::{Page, PageBuilder, row_key};

//! What is kept in the engine's catalog.

pub mod access;
pub mod alerts;
pub mod boards;
pub mod broker;
pub mod claims;
pub mod commands;
pub mod expected;
mod format;
pub mod keys;
pub mod lock;
mod pages;
pub mod raw;
pub mod rejects;
pub mod retention;
pub mod scaled;
pub mod series_news;
pub mod sparkplug;
pub mod subscriptions;
pub mod tags;

pub use self::format::Format;
pub use self::pages::Pages;

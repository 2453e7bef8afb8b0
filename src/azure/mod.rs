//! The client of Azure Resource Manager. It never repeats a write and never waits long: it says when to come back.

mod auth;
mod client;
mod error;
mod operation;
mod read;
mod throttle;

pub use auth::Login;
pub use client::{Arm, Http, Reply};
pub use error::{Class, Error, describe};
pub use operation::Progress;
pub use read::{Page, patiently};
pub use throttle::{Admitted, Throttle};

//! Tests of the stored files.

mod stored;
#[path = "../../../tables/tests/suite/support.rs"]
mod support;

use support::{self as damage, Scratch, assert_refused, counting, data, names, seeded};

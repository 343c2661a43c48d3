//! The hash commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

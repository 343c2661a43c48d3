//! The sorted_set commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

//! The set commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

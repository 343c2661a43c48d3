//! The list commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

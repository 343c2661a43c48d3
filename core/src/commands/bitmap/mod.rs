//! The bitmap commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];
